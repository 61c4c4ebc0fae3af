#include <fmt/format.h>

#include "gpuprobe/cli/manual.hpp"
#include "gpuprobe/util/escape.hpp"

namespace gpuprobe::cli {
namespace {

bool is_named(const OptionDescription& option) { return option.name.starts_with("--"); }

bool takes_path(const OptionDescription& option) {
  return !is_named(option) || option.value == "FILE" || option.value == "DIR" || option.value == "REPORT";
}

std::string fish_quote(std::string_view text) {
  return "'" + replace_all(replace_all(text, "\\", "\\\\"), "'", "\\'") + "'";
}

/// What zsh offers as the option's value.
std::string zsh_action(const OptionDescription& option) {
  if (!option.choices.empty()) {
    return fmt::format("({})", join(option.choices, " "));
  }
  return takes_path(option) ? "_files" : " ";
}

/// Tells fish whether the option needs a value, and whether that may be a file.
const char* fish_value_flag(const OptionDescription& option) {
  if (option.value.empty()) {
    return "";
  }
  return takes_path(option) ? " -r" : " -x";
}

}  // namespace

std::string bash_completion(const Manual& manual) {
  Strings names;
  std::string cases;
  for (const CommandDescription& command : manual) {
    Strings options{"--help"};
    Strings words;
    for (const OptionDescription& option : command.options) {
      if (!is_named(option)) {
        words = option.choices;
        continue;
      }
      options.push_back(option.name);
      if (!option.value.empty()) {
        cases +=
            fmt::format("    '{} {}') words='{}' ;;\n", command.name, option.name, join(option.choices, " "));
      }
    }
    names.push_back(command.name);
    cases += fmt::format("    '{} '*) [[ $word == -* ]] && words='{}' || words='{}' ;;\n", command.name,
                         join(options, " "), join(words, " "));
  }
  return fmt::format(R"(# shellcheck shell=bash
_gpuprobe() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words=''
  case "${{COMP_WORDS[1]}} ${{COMP_WORDS[COMP_CWORD - 1]}}" in
{}  esac
  ((COMP_CWORD == 1)) && words='{} --help --version'
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _gpuprobe gpuprobe
)",
                     cases, join(names, " "));
}

std::string zsh_completion(const Manual& manual) {
  std::string commands;
  std::string cases;
  for (const CommandDescription& command : manual) {
    commands += fmt::format("    {}\n", shell_quote(command.name + ":" + command.summary));
    cases += fmt::format("  {}) _arguments -S '--help[Print help]'", command.name);
    std::string positional;
    for (const OptionDescription& option : command.options) {
      const std::string action = zsh_action(option);
      if (is_named(option)) {
        cases += " \\\n    " + shell_quote(fmt::format("*{}[{}]{}", option.name, option.help,
                                                       option.value.empty() ? "" : ":value:" + action));
      } else {
        positional = " \\\n    " +
                     shell_quote(option.name == "COMMAND" ? "*::command:_normal" : "*:argument:" + action);
      }
    }
    cases += positional + " ;;\n";
  }
  return fmt::format(
      "#compdef gpuprobe\nif ((CURRENT == 2)); then\n  local -a subcommands=(\n{}  )\n  _describe command "
      "subcommands\n  return\nfi\n"
      "shift words\n((CURRENT--))\ncase $words[1] in\n{}esac\n",
      commands, cases);
}

std::string fish_completion(const Manual& manual) {
  std::string script;
  for (const CommandDescription& command : manual) {
    script += fmt::format("complete -c gpuprobe -n __fish_use_subcommand -f -a {} -d {}\n", command.name,
                          fish_quote(command.summary));
    for (const OptionDescription& option : command.options) {
      const std::string scope =
          fmt::format("complete -c gpuprobe -n '__fish_seen_subcommand_from {}'", command.name);
      const std::string choices =
          option.choices.empty() ? "" : " -a " + fish_quote(join(option.choices, " "));
      if (is_named(option)) {
        script += fmt::format("{} -l {}{}{} -d {}\n", scope, option.name.substr(2), fish_value_flag(option),
                              choices, fish_quote(option.help));
      } else if (!choices.empty()) {
        script += fmt::format("{} -f{}\n", scope, choices);
      }
    }
  }
  return script;
}

}  // namespace gpuprobe::cli

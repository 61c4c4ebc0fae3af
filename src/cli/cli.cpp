#include "gpuprobe/cli/cli.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "gpuprobe/cli/command.hpp"
#include "gpuprobe/cli/gate_file.hpp"
#include "gpuprobe/cli/outputs.hpp"
#include "gpuprobe/cli/version.hpp"
#include "gpuprobe/container/exchange.hpp"
#include "gpuprobe/diagnose/diagnose.hpp"
#include "gpuprobe/host/host.hpp"
#include "gpuprobe/starts/inside.hpp"
#include "gpuprobe/util/interrupt.hpp"
#include "gpuprobe/util/parallel.hpp"
#include "gpuprobe/util/process.hpp"
#include "gpuprobe/util/terminal.hpp"
#include "gpuprobe/worker/tasks.hpp"

namespace gpuprobe::cli {
namespace {

constexpr auto command_table = std::to_array<std::pair<const char*, SubcommandPointer (*)(CLI::App&)>>({
    {"init", make_init},
    {"scan", make_scan},
    {"run", make_run},
    {"warm", make_warm},
    {"retarget", make_retarget},
    {"hold", make_hold},
    {"copy", make_copy},
    {"show", make_show},
    {"diff", make_diff},
    {"fleet", make_fleet},
    {"explain", make_explain},
    {"generate", make_generate},
});

[[noreturn]] void explain_usage_error(const CLI::App& app, const CLI::ParseError& error,
                                      const Strings& command_line) {
  const auto chosen = app.get_subcommands();
  const CLI::App& scope = chosen.empty() ? app : *chosen.front();
  const std::string help =
      fmt::format("See `gpuprobe {}--help`", chosen.empty() ? "" : scope.get_name() + " ");
  Strings known;
  for (const CLI::App* command : scope.get_subcommands({})) {
    known.push_back(command->get_name());
  }
  for (const CLI::Option* option : scope.get_options()) {
    known.push_back(option->get_name());
  }
  Strings unknown =
      chosen.empty() ? Strings(command_line.begin() + 1, command_line.end()) : scope.remaining();
  if (!chosen.empty()) {
    std::erase(unknown, "--");
  }
  if (!unknown.empty() && (chosen.empty() || unknown.front().starts_with("--"))) {
    const std::string word = unknown.front().substr(0, unknown.front().find('='));
    throw Error("there is no {} '{}'; {}{}", word.starts_with('-') ? "option" : "command", word,
                did_you_mean(word, known), help);
  }
  throw Error("{}. {}", error.what(), help);
}

int dispatch(const Strings& command_line) {
  CLI::App app("", "gpuprobe");
  describe_command(
      app, "gpuprobe tells you why a GPU program starts slowly, hangs or dies at start, and what fixes it.",
      {"init                            # does the GPU work on this server?",
       "scan IMAGE --arch A100          # will this image run there? Needs no GPU",
       "run -- python app.py            # why is this start slow, stuck or dead?",
       "run -- docker run --gpus all IMAGE    # the same, inside a container"});
  app.set_version_flag("--version",
                       fmt::format("gpuprobe {} (commit {}, report format {})", tool_version, tool_commit,
                                   report::report_format.str()),
                       "Print the version, the commit and the report format");
  app.require_subcommand(1);
  std::map<std::string, SubcommandPointer> commands;
  for (const auto& [name, make] : command_table) {
    commands[name] = make(*app.add_subcommand(name));
  }
  // CLI11 takes the words last first, without the name of the program.
  Strings reversed(command_line.rbegin(), command_line.rend() - 1);
  if (reversed.empty() || reversed.back() == "help") {
    // "help COMMAND" stands for "COMMAND --help".
    reversed.resize(reversed.size() > 1 ? 1 : 0);
    reversed.insert(reversed.begin(), "--help");
  }
  try {
    app.parse(reversed);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text, text);
    const bool was_asked = command_line.size() > 1;
    print(text.str(), was_asked ? STDOUT_FILENO : STDERR_FILENO);
    return was_asked ? diagnose::exit_status::fine : diagnose::exit_status::bad_input;
  } catch (const CLI::ParseError& error) {
    explain_usage_error(app, error, command_line);
  }
  allow_threads(host::usable_cpus());
  CLI::App& chosen = *app.get_subcommands().front();
  apply_gate_file(chosen);
  const int status = commands.at(chosen.get_name())->run(command_line);
  throw_if_interrupted();
  return status;
}

}  // namespace

void describe_command(CLI::App& app, const std::string& description, const Strings& examples) {
  app.description(description);
  app.footer("Examples:\n  gpuprobe " + join(examples, "\n  gpuprobe "));
}

int run_cli(int count, char** arguments) {
  prepare_standard_streams();
  Strings command_line(arguments, arguments + count);
  command_line.resize(std::max<std::size_t>(command_line.size(), 1));
  command_line.front() = "gpuprobe";
  if (count == 2 && command_line[1] == worker::worker_argument) {
    ::prctl(PR_SET_NAME, "gpuprobe-worker");
    ::_exit(worker::worker_main());  // the exit handlers of a driver that has failed can hang
  }
  try {
    if (count == 3 && command_line[1] == container::inside_argument) {
      allow_threads(host::usable_cpus());
      return starts::act_inside_container(command_line[2]);
    }
    return dispatch(command_line);
  } catch (const Interrupted& interrupted) {
    std::signal(interrupted.signal, SIG_DFL);
    std::raise(interrupted.signal);
    return status_of_signal(interrupted.signal);
  } catch (const std::bad_alloc&) {
    log_line("out of memory");
  } catch (const std::exception& error) {
    log_line(error.what());
  }
  return diagnose::exit_status::bad_input;
}

}  // namespace gpuprobe::cli

#include "gpuprobe/cli/gate_file.hpp"

#include "gpuprobe/report/text_source.hpp"
#include "gpuprobe/util/error.hpp"
#include "gpuprobe/util/input.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::cli {
namespace {

constexpr const char* config_option = "--config";

/// The file often comes with the code that it gates, so it may name no output and no program.
Strings gate_keys_of(CLI::App& command) {
  Strings keys{"arch",   "driver", "platform", "deps",     "exclude",
               "budget", "ignore", "fail-on",  "baseline", "calibration"};
  std::erase_if(keys,
                [&](const std::string& key) { return command.get_option_no_throw("--" + key) == nullptr; });
  return keys;
}

std::string text_of_gate_file(const std::string& path) {
  constexpr std::size_t largest_file = 1 * MiB;
  Input input(path);
  report::TextSource source(input.source());
  std::string text;
  while (source.append_to(text)) {
    if (text.size() > largest_file) {
      throw Error("it is larger than {}", format_bytes(largest_file));
    }
  }
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  return replace_all(text, byte_order_mark, "");
}

std::string_view without_comment(std::string_view line) {
  char quote = 0;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (line[at] == quote) {
      quote = 0;
    } else if (quote == 0 && (line[at] == '"' || line[at] == '\'')) {
      quote = line[at];
    } else if (quote == 0 && line[at] == '#') {
      return line.substr(0, at);
    }
  }
  return line;
}

/// CLI11 2.1 misreads a list that has a comment in it, or whose first value is not on its first line.
std::string with_plain_lists(const std::string& text) {
  std::string rest;
  for (const std::string& line : split(text, "\r\n")) {
    rest += trim(without_comment(line));
    rest += rest.ends_with('[') ? "" : "\n";
  }
  return rest;
}

/// A key that stands twice has the values of both.
std::map<std::string, Strings> values_by_key(const std::string& text) {
  std::istringstream lines(with_plain_lists(text));
  std::map<std::string, Strings> values;
  CLI::ConfigTOML reader;
  // The comments are gone, and CLI11 would take a # between quotes for one.
  reader.comment('\0');
  for (const CLI::ConfigItem& item : reader.from_config(lines)) {
    if (!item.parents.empty()) {
      throw Error("it has the section [{}], and takes only keys at the top level", item.parents.front());
    }
    append(values[replace_all(item.name, "_", "-")], item.inputs);
  }
  return values;
}

void set_option(CLI::App& command, const std::string& key, Strings values) {
  const Strings keys = gate_keys_of(command);
  if (!includes(keys, key)) {
    throw Error("{} has no setting '{}'; {}It takes {}", command.get_name(), key, did_you_mean(key, keys),
                listing(keys));
  }
  CLI::Option* option = command.get_option("--" + key);
  // An empty list, or a comma at the end of one, reads as an empty value.
  if (option->get_items_expected_max() > 1) {
    std::erase(values, "");
  }
  if (option->empty() && !values.empty()) {
    option->add_result(values)->run_callback();
  }
}

}  // namespace

void add_config_option(CLI::App& command) {
  command
      .add_option(config_option, "Read the gate's settings from a TOML file; the command line overrides it")
      ->type_name("FILE")
      ->group("Gate");
}

void apply_gate_file(CLI::App& command) {
  const CLI::Option* config = command.get_option_no_throw(config_option);
  if (config == nullptr || config->empty()) {
    return;
  }
  const auto path = config->as<std::string>();
  try {
    for (const auto& [key, values] : values_by_key(text_of_gate_file(path))) {
      set_option(command, key, values);
    }
  } catch (const std::runtime_error& error) {
    throw Error("cannot use the settings in {}: {}", input_name(path), error.what());
  }
}

}  // namespace gpuprobe::cli

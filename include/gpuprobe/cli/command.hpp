#pragma once

#include <CLI/CLI.hpp>
#include <memory>

#include "gpuprobe/util/text.hpp"

namespace gpuprobe {

/// A command adds its options to its CLI::App when it is made, and runs after they have been parsed.
class Command {
 public:
  Command() = default;
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  virtual ~Command() = default;

  /// Returns the exit status. Throws Error for bad usage or input.
  virtual int run(const Strings& command_line) = 0;
};

using CommandPointer = std::unique_ptr<Command>;

/// Sets what --help says. Each example is a command line without the program's name.
void describe_command(CLI::App& app, const std::string& description, const Strings& examples);

CommandPointer make_init(CLI::App& app);
CommandPointer make_scan(CLI::App& app);
CommandPointer make_run(CLI::App& app);
CommandPointer make_warm(CLI::App& app);
CommandPointer make_hold(CLI::App& app);
CommandPointer make_copy(CLI::App& app);
CommandPointer make_show(CLI::App& app);
CommandPointer make_diff(CLI::App& app);
CommandPointer make_fleet(CLI::App& app);
CommandPointer make_explain(CLI::App& app);
CommandPointer make_generate(CLI::App& app);

}  // namespace gpuprobe

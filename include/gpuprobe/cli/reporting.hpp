#pragma once

#include "gpuprobe/cli/outputs.hpp"

namespace gpuprobe {

/// What every command that makes a report shares: the gate, labels, redaction and outputs.
class Reporting {
 public:
  explicit Reporting(CLI::App& app);

  /// Checks these options and starts the report's clock. Throws Error.
  Report begin(const Strings& command_line, const Strings& inputs = {});
  /// Redacts, diagnoses and writes the report, and returns the exit status.
  int finish(Report& report, const Report* baseline = nullptr, int text_fd = STDOUT_FILENO) const;

  /// Treats a report that was read in as this one will be treated, so that the two can be compared or quoted.
  void redact_input(Report& input) const;

 private:
  std::string command_;
  Outputs outputs_;
  std::string fail_on_ = "error";
  Strings ignored_;
  Strings budgets_;
  Strings labels_;
  bool unredacted_ = false;
  Stopwatch stopwatch_;
};

}  // namespace gpuprobe

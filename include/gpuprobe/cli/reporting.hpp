#pragma once

#include "gpuprobe/cli/outputs.hpp"
#include "gpuprobe/report/redact.hpp"

namespace gpuprobe::cli {

/// The names of this user and this machine.
report::Identity current_identity();

/// What every command that makes a report shares: the gate, labels, redaction and outputs.
class Reporting {
 public:
  explicit Reporting(CLI::App& app);

  /// Checks these options and starts the report's clock. Throws Error.
  report::Report begin(const Strings& command_line, const Strings& inputs = {});
  /// Redacts, diagnoses and writes the report, and returns the exit status.
  int finish(report::Report& report, const report::Report* baseline = nullptr,
             int text_fd = STDOUT_FILENO) const;

  /// Treats a report that was read in as this one will be treated, so that the two can be compared or quoted.
  void redact_input(report::Report& input) const;

 private:
  report::Command command_;
  Outputs outputs_;
  std::string fail_on_ = "error";
  Strings ignored_;
  Strings budgets_;
  Strings labels_;
  bool unredacted_ = false;
  Stopwatch stopwatch_;
};

}  // namespace gpuprobe::cli

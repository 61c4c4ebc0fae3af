#pragma once

#include <unistd.h>

#include "gpuprobe/cli/command.hpp"
#include "gpuprobe/report/report.hpp"

namespace gpuprobe::cli {

/// Throws Error, unless the reader has merely stopped reading.
void print(std::string_view text, int fd = STDOUT_FILENO);

/// The options that choose a report's formats.
class Outputs {
 public:
  explicit Outputs(CLI::App& app);

  /// Throws Error now for what would fail, or destroy one of `inputs`, at the end.
  void check(const Strings& inputs) const;
  /// Writes every output, and the text to `text_fd` unless another format takes its place. `json` stands in
  /// for the report's own. One output that fails does not stop the others; then it throws Error.
  void write(const report::Report& report, int text_fd = STDOUT_FILENO,
             const std::string* json = nullptr) const;

 private:
  /// By format.
  Strings paths_;
};

}  // namespace gpuprobe::cli

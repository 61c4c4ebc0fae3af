#pragma once

#include "gpuprobe/cli/command.hpp"
#include "gpuprobe/record/record.hpp"

namespace gpuprobe::cli {

/// The options of `run` that say when a start is over, and what to mark on the way.
class UntilOptions {
 public:
  explicit UntilOptions(CLI::App& app);

  /// These throw Error.
  [[nodiscard]] record::Until until() const;
  [[nodiscard]] std::vector<record::Mark> marks() const;

 private:
  Strings until_;
  int port_ = 0;
  std::string url_;
  Strings marks_;
};

}  // namespace gpuprobe::cli

#pragma once

#include "gpuprobe/report/report.hpp"
#include "gpuprobe/trace/recording.hpp"

namespace gpuprobe::trace {

struct RunOptions {
  Strings command;
  bool cold = false;
  int repeat = 1;
  bool sampling = true;
  Until until;
};

/// Starts the command as often as asked, or until it fails, and records what it did. Throws Error if it
/// cannot be started.
void trace_command(report::Report& report, const RunOptions& options);

}  // namespace gpuprobe::trace

#pragma once

#include "gpuprobe/report/report.hpp"
#include "gpuprobe/trace/jit_source.hpp"
#include "gpuprobe/trace/recording.hpp"

namespace gpuprobe::trace {

/// Turns a recording into a start, and adds to `report` the GPUs, files and variables that it met.
report::Start analyse_recording(const Recording& recording, LoadedCode& code, report::Report& report);

}  // namespace gpuprobe::trace

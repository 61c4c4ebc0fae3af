#pragma once

#include "gpuprobe/report/report.hpp"
#include "gpuprobe/trace/programs.hpp"

namespace gpuprobe::trace {

/// Records which libcuda a program loaded, unless the report has one.
void note_driver(const Program& program, report::Report& report);

/// Adds the GPU that a context's record describes, unless the report has it, and returns its index. That is
/// the number that the process knew it by, or the next free one where processes disagree.
int note_device(std::string_view record_text, const Program& program, report::Report& report);

}  // namespace gpuprobe::trace

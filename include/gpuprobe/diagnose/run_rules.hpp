// The rules of `run`.
#pragma once

#include "gpuprobe/diagnose/rules.hpp"

namespace gpuprobe::diagnose {

Findings run_findings(const Report& report);
std::string run_summary(const Report& report);

/// What the first start compiled: PTX in the driver, then the rest.
Findings compilation_findings(const Report& report, const Run& run);
/// The finding for compilers other than the driver's.
std::optional<Finding> compile_finding(const Start& start);
/// Failed calls, and the command's own failure.
void add_ending_findings(const Report& report, const Start& start, Findings& findings);

}  // namespace gpuprobe::diagnose

#pragma once

#include <fmt/format.h>

#include "gpuprobe/diagnose/catalogue.hpp"
#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/report/phases.hpp"

// The parts of `diagnose`. Each reads the report and returns findings or a sentence.
namespace gpuprobe {

using Findings = std::vector<Finding>;

Findings failure_findings(const Report& report);
Findings machine_findings(const Report& report);
Findings variable_findings(const Report& report);
Findings cache_findings(const Report& report);
Findings file_findings(const Report& report);
Findings run_findings(const Report& report);
Findings warm_findings(const Report& report);
Findings copy_findings(const Report& report);
Findings diff_findings(const Report& report);
Findings fleet_findings(const Report& report);
Findings budget_findings(const Report& report);

/// The finding that explains one failure.
Finding explain_failure(const Report& report, const Failure& failure);
/// The finding for a file whose verdict is jit.
Finding jit_finding(const Report& report, const File& file, const Target& target);
/// What the first start compiled: PTX in the driver, then the rest.
Findings compilation_findings(const Report& report, const Run& run);
/// The finding for compilers other than the driver's.
std::optional<Finding> compile_finding(const Start& start);
/// Failed calls, and the command's own failure.
void add_ending_findings(const Report& report, const Start& start, Findings& findings);

/// Crossovers, advice, paybacks and placement.
void analyse_transfers(Transfers& transfers, const Copy& machine);

std::string gpu_summary(const Report& report, const Gpu& gpu);
std::string init_summary(const Report& report);
std::string scan_summary(const Report& report);
std::string run_summary(const Run& run);
std::string warm_summary(const Report& report, const Warm& warm);
std::string copy_summary(const Transfers& transfers);
std::string diff_summary(const Diff& diff);
std::string fleet_summary(const Report& report, const Fleet& fleet);

/// Marks what the gate leaves out.
void waive_findings(Report& report, const Report* baseline);
int gate_status(const Report& report);

}  // namespace gpuprobe

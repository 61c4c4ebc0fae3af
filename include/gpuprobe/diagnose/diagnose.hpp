#pragma once

#include "gpuprobe/report/report.hpp"

namespace gpuprobe::diagnose {

using namespace report;

namespace exit_status {
inline constexpr int fine = 0;
inline constexpr int gate_failed = 1;
inline constexpr int bad_input = 2;
inline constexpr int not_measured = 3;
}  // namespace exit_status

/// Fills in what follows from the collected facts: findings, verdicts, and the result of `report.gate`.
/// Findings that `baseline` has too, and no milder, are waived.
void diagnose(Report& report, const Report* baseline = nullptr);

}  // namespace gpuprobe::diagnose

#pragma once

#include "gpuprobe/report/report.hpp"

namespace gpuprobe::compare {

using namespace report;

/// What changed between two reports of one command. Throws Error for reports that cannot be compared.
Diff compare_reports(const Report& before, const Report& after);

}  // namespace gpuprobe::compare

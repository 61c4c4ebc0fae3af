#pragma once

#include <functional>

#include "gpuprobe/report/report.hpp"

namespace gpuprobe::compare {

using namespace report;

/// Reads every report in the files and directories, and in standard input for "-", on all cores. `take` is
/// called for one report at a time, with where it came from. Returns what could not be read.
std::vector<Unreadable> gather_reports(const Strings& paths,
                                       const std::function<void(Report&, const std::string& source)>& take);

}  // namespace gpuprobe::compare

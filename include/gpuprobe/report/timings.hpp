#pragma once

#include "gpuprobe/report/report.hpp"

namespace gpuprobe::report {

/// One timed thing in any kind of report: what budgets limit, and what diff and fleet compare.
struct Timing {
  std::optional<int> gpu;
  PhaseName phase;
  /// The very first run, where that is kept apart.
  std::optional<Millis> first;
  /// Never empty: the later runs, or else the first.
  Samples samples;
};

std::vector<Timing> timings_of(const Report& report);
/// "GPU 0", or "command".
std::string subject_of(const Timing& timing);

/// What can differ between machines and runs and bear on start-up, by a name for people.
using Facts = std::map<std::string, std::string>;
Facts setup_of(const Report& report);

}  // namespace gpuprobe::report

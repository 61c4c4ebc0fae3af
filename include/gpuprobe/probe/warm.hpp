#pragma once

#include "gpuprobe/probe/bench.hpp"
#include "gpuprobe/scan/found.hpp"

namespace gpuprobe::probe {

struct WarmOptions {
  report::Warm::Mode mode = report::Warm::Mode::fill;
  std::optional<std::string> cache;
  std::optional<int> jobs;
  bool shared = false;
};

/// Fills or checks a JIT cache for the files on each GPU model, and records the result in the bench's report.
void warm_cache(Bench& bench, const std::vector<scan::FoundFile>& files, const WarmOptions& options);

}  // namespace gpuprobe::probe

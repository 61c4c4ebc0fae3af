#pragma once

#include "gpuprobe/probe/bench.hpp"
#include "gpuprobe/scan/found.hpp"

namespace gpuprobe {

struct WarmOptions {
  Warm::Mode mode = Warm::Mode::fill;
  std::optional<std::string> cache;
  std::optional<int> jobs;
  bool shared = false;
};

/// Fills or checks a JIT cache for the files on each GPU model, and records the result in the bench's report.
void warm_cache(Bench& bench, const std::vector<FoundFile>& files, const WarmOptions& options);

}  // namespace gpuprobe

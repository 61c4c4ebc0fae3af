#pragma once

#include "gpuprobe/probe/bench.hpp"
#include "gpuprobe/scan/found.hpp"

namespace gpuprobe::probe {

/// What was compiled for one GPU model, and the private cache that holds it.
struct CompiledFiles {
  EnvironmentChanges cache;
  std::vector<worker::ModuleSource> modules;
};

/// Puts the files into the report with a verdict for each selected GPU's architecture, and the estimated JIT
/// time.
void judge_for_gpus(Bench& bench, const std::vector<scan::FoundFile>& files);

/// Compiles the files' PTX in a private cache, and replaces the estimates with what was measured. The result
/// is by GPU index.
std::map<int, CompiledFiles> measure_file_jit(Bench& bench, const std::vector<scan::FoundFile>& files,
                                              std::optional<Millis> budget);

}  // namespace gpuprobe::probe

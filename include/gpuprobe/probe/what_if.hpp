#pragma once

#include "gpuprobe/probe/file_jit.hpp"

namespace gpuprobe::probe {

/// Tries each remedy against the baseline on each GPU model, then all that helped together. `compiled` is
/// what `measure_file_jit` returned for `files`.
void try_remedies(Bench& bench, const std::vector<scan::FoundFile>& files,
                  const std::map<int, CompiledFiles>& compiled);

}  // namespace gpuprobe::probe

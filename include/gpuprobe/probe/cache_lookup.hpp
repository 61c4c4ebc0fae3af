#pragma once

#include "gpuprobe/probe/module_pool.hpp"

namespace gpuprobe::probe {

/// Loads, in a fresh process, those modules that the cache in `directory` has, and leaves its entries as they
/// are. A module that it lacks gets neither a time nor a failure.
void look_up_modules(Bench& bench, const Seat& seat, const std::vector<ModuleJob*>& jobs,
                     const fs::path& directory);

}  // namespace gpuprobe::probe

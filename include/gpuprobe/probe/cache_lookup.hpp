#pragma once

#include "gpuprobe/probe/module_pool.hpp"

namespace gpuprobe::probe {

/// Loads, in a fresh process, those modules that the cache in `directory` has, and leaves its entries as they
/// are. A module that it lacks gets neither a time nor a failure. Returns the failures of workers that could
/// not start.
Failures look_up_modules(WorkerLauncher& launcher, const SelectedGpu& gpu,
                         const std::vector<ModuleJob*>& jobs, const fs::path& directory,
                         const report::Driver& driver);

}  // namespace gpuprobe::probe

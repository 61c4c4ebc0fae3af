#pragma once

#include <functional>

#include "gpuprobe/probe/module_plan.hpp"
#include "gpuprobe/probe/worker_launcher.hpp"

namespace gpuprobe::probe {

/// After a slow miss, which was compiled, the remaining modules are not tried.
enum class LookUp { done, miss, slow_miss };

struct PoolOptions {
  /// Chooses the cache.
  EnvironmentChanges environment;
  /// Without it, what the cores, host memory and free GPU memory allow.
  std::optional<int> workers;
  /// When it is spent, the modules that have not finished are left without a time.
  std::optional<Millis> budget;
  /// Makes this a look-up, and judges each load. A miss gets neither a time nor a failure.
  std::function<LookUp(const worker::Event&)> look_up;
};

struct PoolResult {
  /// The most that ran at once.
  int workers = 0;
  /// Why no worker could start.
  std::optional<report::Failure> failure;
};

/// How many workers these jobs can get: as chosen, or else what is of use and this machine's cores and memory
/// allow. At least one, and no more than there are jobs.
int most_workers(const std::vector<ModuleJob*>& jobs, std::optional<int> chosen);

/// Loads each module in one of several worker processes, in order, and fills in its time or its failure.
PoolResult load_modules(WorkerLauncher& launcher, const SelectedGpu& gpu, const std::vector<ModuleJob*>& jobs,
                        const PoolOptions& options);

std::vector<ModuleJob*> all_jobs(ModulePlan& plan);

}  // namespace gpuprobe::probe

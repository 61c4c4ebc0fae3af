#pragma once

#include "gpuprobe/probe/bench.hpp"
#include "gpuprobe/probe/module_plan.hpp"

namespace gpuprobe {

struct PoolOptions {
  /// Chooses the cache.
  EnvironmentChanges environment;
  /// Without it, what the cores, host memory and free GPU memory allow.
  std::optional<int> workers;
  /// When it is spent, the modules that have not finished are left without a time.
  std::optional<Millis> budget;
  /// Loads only what is in the cache. A module that is not gets neither a time nor a failure.
  bool cached_only = false;
};

/// The most workers that this machine's cores and memory allow.
int affordable_workers();

/// Loads each module in one of several worker processes, in order, and fills in its time or its failure.
/// Returns how many workers there were at most. If none could start, that is recorded in the bench's report.
int load_modules(Bench& bench, const Seat& seat, const std::vector<ModuleJob*>& jobs,
                 const PoolOptions& options);

std::vector<ModuleJob*> all_jobs(ModulePlan& plan);

}  // namespace gpuprobe

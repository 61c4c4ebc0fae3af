#pragma once

#include "gpuprobe/probe/discovery.hpp"

namespace gpuprobe::probe {

struct ColdStartOptions {
  int runs = 4;
  std::optional<std::string> runtime;
};

struct ColdStarts {
  GpuInventory inventory;
  /// The inventory's GPUs, with their times and their context's size.
  std::vector<report::Gpu> gpus;
  std::optional<report::Runtime> runtime;
  Failures failures;
};

/// Times every phase on each GPU. Nothing may touch the driver before the first sample, so this also
/// discovers the GPUs; `driver` and `selectors` are as for `discover_gpus`.
ColdStarts measure_cold_starts(WorkerLauncher& launcher, const report::Driver& driver,
                               const Strings& selectors, const ColdStartOptions& options);

}  // namespace gpuprobe::probe

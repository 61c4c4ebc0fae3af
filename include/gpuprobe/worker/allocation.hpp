#pragma once

#include "gpuprobe/worker/driver_api.hpp"

// Both need a current context.
namespace gpuprobe::worker {

/// The first pool allocation and the first pinned one.
void time_first_allocations(const DriverApi& cuda, CUdevice device);
/// Allocation and free, of each kind and over several sizes.
void time_steady_allocations(const DriverApi& cuda, CUdevice device);

}  // namespace gpuprobe::worker

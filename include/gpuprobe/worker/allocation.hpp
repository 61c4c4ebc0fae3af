#pragma once

#include "gpuprobe/worker/cuda.hpp"

// Both need a current context.
namespace gpuprobe {

/// The first pool allocation and the first pinned one.
void time_first_allocations(const Cuda& cuda, CUdevice device);
/// Allocation and free, of each kind and over several sizes.
void time_steady_allocations(const Cuda& cuda, CUdevice device);

}  // namespace gpuprobe

#pragma once

#include "gpuprobe/worker/protocol.hpp"

namespace gpuprobe::worker {

/// Times the process's first cudaMalloc, of one byte, through the runtime that a request names or else the
/// built-in one. Throws Unavailable if the driver is too old for the built-in runtime and no other is
/// installed.
void time_first_cuda_malloc(report::Phase phase, const std::optional<std::string>& runtime, int device);

}  // namespace gpuprobe::worker

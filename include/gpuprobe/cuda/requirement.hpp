// An image's NVIDIA_REQUIRE_CUDA, by which the container runtime refuses it on some drivers.
#pragma once

#include "gpuprobe/cuda/arch.hpp"

namespace gpuprobe::cuda {

/// Ordered from the worst outcome to the best.
enum class RequirementFit { unmet, depends, met };

/// Spaces separate alternatives, and commas the conditions of each, as in "cuda>=12.4
/// brand=tesla,driver>=470". The outcome `depends` where a condition is about something else than the driver,
/// such as the GPU's brand.
RequirementFit requirement_fit(std::string_view requirement, Version release, std::optional<int> branch);

}  // namespace gpuprobe::cuda

#pragma once

#include <vector>

#include "gpuprobe/cuda/arch.hpp"

namespace gpuprobe::cuda {

/// Reads a list of architectures and GPU names, separated by commas, semicolons or spaces. Throws Error, with
/// suggestions, for a name that it does not know.
std::vector<Arch> parse_architectures(std::string_view text);

/// Reads a driver version such as "535" or "535.104.05", or a CUDA release such as "12.2". Throws Error.
Version parse_driver(std::string_view text);

/// The branch of a driver that `parse_driver` accepts; nothing if it was given by its CUDA version.
std::optional<int> parse_driver_branch(std::string_view text);

}  // namespace gpuprobe::cuda

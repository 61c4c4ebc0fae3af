#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "gpuprobe/report/machine.hpp"
#include "gpuprobe/report/redact.hpp"

namespace gpuprobe {

Host describe_host();
Identity current_identity();
std::optional<std::string> container_runtime();

/// Processors that the affinity mask and the cgroup's CPU quota allow.
int usable_cpus();
/// The same, with hardware threads that share a core counted once.
int usable_cores();
/// Memory that can be taken without swapping or passing the cgroup's limit.
std::optional<std::uint64_t> available_memory();

}  // namespace gpuprobe

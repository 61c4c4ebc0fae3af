#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

namespace gpuprobe {

/// Phase names, as they stand in reports and in `--budget`.
namespace phase {
inline constexpr const char* cold_start = "cold_start";
inline constexpr const char* driver_load = "driver_load";
inline constexpr const char* driver_init = "driver_init";
inline constexpr const char* device_query = "device_query";
inline constexpr const char* context_create = "context_create";
inline constexpr const char* first_allocation = "first_allocation";
inline constexpr const char* unattributed = "unattributed";
inline constexpr const char* file_jit = "file_jit";
inline constexpr const char* cuda_malloc_bare = "cuda_malloc_bare";
inline constexpr const char* cuda_malloc_in_context = "cuda_malloc_in_context";
inline constexpr const char* jit_cold = "jit_cold";
inline constexpr const char* jit_cached = "jit_cached";
inline constexpr const char* native_load = "native_load";
inline constexpr const char* first_launch = "first_launch";
inline constexpr const char* steady_launch = "steady_launch";
inline constexpr const char* first_pool_allocation = "first_pool_allocation";
inline constexpr const char* first_pinned_allocation = "first_pinned_allocation";
inline constexpr const char* context_release = "context_release";
inline constexpr const char* driver_init_one_gpu = "driver_init_one_gpu";

inline constexpr const char* first_kernel = "first_kernel";
inline constexpr const char* total = "total";
inline constexpr const char* host_work = "host_work";
inline constexpr const char* waiting = "waiting";
inline constexpr const char* library_load = "library_load";
inline constexpr const char* ptx_jit = "ptx_jit";
inline constexpr const char* module_load = "module_load";
inline constexpr const char* runtime_compile = "runtime_compile";
inline constexpr const char* allocation = "allocation";
inline constexpr const char* pinned_allocation = "pinned_allocation";
inline constexpr const char* gpu_work = "gpu_work";
inline constexpr const char* driver_other = "driver_other";

inline constexpr const char* cached_load = "cached_load";
inline constexpr const char* first_copy = "first_copy";
inline constexpr const char* small_copy = "small_copy";
inline constexpr const char* large_copy = "large_copy";

// Steps that can fail but have no time of their own in a report.
inline constexpr const char* transfer = "transfer";
inline constexpr const char* stream_test = "stream_test";
inline constexpr const char* steady_allocation = "steady_allocation";
inline constexpr const char* inventory = "inventory";

/// What `cold_start` is made of, in order.
inline constexpr std::array cold_start_parts{driver_load,    driver_init,      device_query,
                                             context_create, first_allocation, unattributed};
}  // namespace phase

struct PhaseInfo {
  std::string_view name;
  std::string_view label;
  /// The commands that time it, separated by spaces.
  std::string_view commands;
  std::string_view meaning;
};

std::span<const PhaseInfo> all_phases();
/// For people. A phase from a newer version is shown by its name.
std::string phase_label(std::string_view name);

}  // namespace gpuprobe

// The caches in which frameworks keep what they compile. `run` reports on them, and --cold empties them.
#pragma once

#include <span>
#include <vector>

#include "gpuprobe/util/environment.hpp"
#include "gpuprobe/util/names.hpp"

namespace gpuprobe::cuda {

enum class CacheId {
  inductor,
  triton,
  jax,
  cupy,
  numba,
  torch_extensions,
  torch_kernels,
  vllm,
  sglang,
  flashinfer,
  deep_gemm,
  pycuda,
  warp,
  tilelang,
  cuda_tile,
  cudf,
  optix,
  cute_dsl,
  sglang_kernels,
  /// The driver's own, which also keeps what NVRTC compiles.
  driver
};

constexpr auto names_of(CacheId /*tag*/) {
  return std::array{"inductor",       "triton",   "jax",       "cupy",       "numba",     "torch_extensions",
                    "torch_kernels",  "vllm",     "sglang",    "flashinfer", "deep_gemm", "pycuda",
                    "warp",           "tilelang", "cuda_tile", "cudf",       "optix",     "cute_dsl",
                    "sglang_kernels", "driver"};
}

/// How a framework moves another cache into its own.
enum class Nesting {
  /// It overwrites the other's variable.
  always,
  /// It sets the variable as it starts, unless that is set.
  unless_set,
  /// The same, but only when it compiles. A start that hits looks elsewhere, so the variable is still needed.
  late,
};

struct NestedCache {
  CacheId id;
  Nesting nesting;
};

struct CacheInfo {
  CacheId id;
  std::string_view name;
  /// The variable that moves it.
  std::string_view variable;
  /// Where it lies without that; empty if there is no one such place. It may start with ~, $TMPDIR,
  /// $XDG_CACHE_HOME or $TRITON_HOME, and hold $USER.
  std::string_view default_directory;
  /// The package whose use brings the cache into play.
  std::string_view package;
  /// What the path of each entry holds, where locks and logs lie among the entries.
  std::string_view entry_mark;
  /// Further settings without which it keeps less than it could.
  std::vector<std::string_view> settings;
  /// Nothing is kept unless the variable is set.
  bool off_by_default = false;
  /// Nothing is kept unless the program's code says this. The variable only moves the cache.
  std::string_view switch_in_code;
  /// One process of a job writes it for all nodes, so it belongs on a shared file system.
  bool shared_by_nodes = false;
  std::vector<NestedCache> holds;
  /// What an entry is looked up by, where that is more than the code and the GPU.
  std::string_view key;
};

std::span<const CacheInfo> framework_caches();
const CacheInfo& cache_info(CacheId id);

/// "torch-extensions": the name of its folder beside other caches.
std::string folder_name(std::string_view cache_name);

/// "TRITON_CACHE_DIR=/cache/triton", which keeps it on a volume.
std::string volume_setting(const CacheInfo& cache);

/// Where a process with this environment keeps the cache, if anywhere. `user` stands in for an unset USER.
std::optional<std::string> cache_location(const CacheInfo& cache, const Environment& environment,
                                          const std::string& user);
/// Whether that is where the cache would be without its variable, for any user.
bool is_default_location(const CacheInfo& cache, const std::string& directory, Environment environment);

/// Settings that leave downloads where they are while the caches around them are moved.
EnvironmentChanges kept_downloads(const Environment& environment);

/// Whether a variable moves a cache or changes what it keeps.
bool is_cache_variable(std::string_view name);

}  // namespace gpuprobe::cuda

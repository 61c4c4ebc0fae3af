#include "gpuprobe/report/phases.hpp"

#include "gpuprobe/util/text.hpp"

namespace gpuprobe {
namespace {

constexpr auto phase_table = std::to_array<PhaseInfo>({
    {phase::cold_start, "cold start", "init",
     "From loading libcuda to the end of the first allocation. As a budget, it includes file_jit."},
    {phase::driver_load, "driver load", "init", "dlopen of libcuda.so.1."},
    {phase::driver_init, "driver init", "init", "cuInit."},
    {phase::device_query, "device query", "init", "Listing the GPUs and their properties."},
    {phase::context_create, "context", "init", "Creating a context and making it current."},
    {phase::first_allocation, "first allocation", "init", "The first allocation of GPU memory."},
    {phase::unattributed, "unattributed", "init", "Time that no other phase explains."},
    {phase::file_jit, "JIT of the files", "init", "Compiling the PTX of the files named, on an empty cache."},
    {phase::cuda_malloc_bare, "cudaMalloc, bare process", "init",
     "cudaMalloc of one byte as a process's first CUDA call."},
    {phase::cuda_malloc_in_context, "cudaMalloc, context exists", "init",
     "The same call once the driver API has made the context."},
    {phase::jit_cold, "JIT, empty cache", "init", "Loading the probe kernel from PTX on a cache miss."},
    {phase::jit_cached, "JIT, from cache", "init", "Loading that PTX in another process, from the cache."},
    {phase::native_load, "native load", "init", "Loading the probe kernel as a cubin."},
    {phase::first_launch, "first launch", "init", "The first kernel launch, until it has finished."},
    {phase::steady_launch, "steady launch", "init", "The median of later launches, each until it has finished."},
    {phase::first_pool_allocation, "first pool allocation", "init", "The first cuMemAllocAsync."},
    {phase::first_pinned_allocation, "first pinned allocation", "init", "The first cuMemAllocHost."},
    {phase::context_release, "context release", "init", "Destroying the context."},
    {phase::driver_init_one_gpu, "driver init, one GPU visible", "init",
     "cuInit with only the first selected GPU visible, where there are several."},
});

}  // namespace

std::span<const PhaseInfo> all_phases() { return phase_table; }

std::string phase_label(std::string_view name) {
  for (const PhaseInfo& known : phase_table) {
    if (known.name == name) {
      return std::string(known.label);
    }
  }
  return replace_all(name, "_", " ");
}

}  // namespace gpuprobe

#include "gpuprobe/report/phases.hpp"

#include "gpuprobe/util/text.hpp"

namespace gpuprobe {
namespace {

constexpr auto phase_table = std::to_array<PhaseInfo>({
    {phase::cold_start, "cold start", "init",
     "From loading libcuda to the end of the first allocation. As a budget, it includes file_jit."},
    {phase::driver_load, "driver load", "init", "dlopen of libcuda.so.1."},
    {phase::driver_init, "driver init", "init run", "cuInit."},
    {phase::device_query, "device query", "init", "Listing the GPUs and their properties."},
    {phase::context_create, "context", "init run", "Creating a context and making it current."},
    {phase::first_allocation, "first allocation", "init", "The first allocation of GPU memory."},
    {phase::unattributed, "unattributed", "init run", "Time that no other phase explains."},
    {phase::file_jit, "JIT of the files", "init", "Compiling the PTX of the files named, on an empty cache."},
    {phase::cuda_malloc_bare, "cudaMalloc, bare process", "init",
     "cudaMalloc of one byte as a process's first CUDA call."},
    {phase::cuda_malloc_in_context, "cudaMalloc, context exists", "init",
     "The same call once the driver API has made the context."},
    {phase::jit_cold, "JIT, empty cache", "init", "Loading the probe kernel from PTX on a cache miss."},
    {phase::jit_cached, "JIT, from cache", "init", "Loading that PTX in another process, from the cache."},
    {phase::native_load, "native load", "init", "Loading the probe kernel as a cubin."},
    {phase::first_launch, "first launch", "init run",
     "A kernel's first launch: for init until it has finished, for run the launch call of each kernel."},
    {phase::steady_launch, "steady launch", "init",
     "The median of later launches, each until it has finished."},
    {phase::first_pool_allocation, "first pool allocation", "init", "The first cuMemAllocAsync."},
    {phase::first_pinned_allocation, "first pinned allocation", "init", "The first cuMemAllocHost."},
    {phase::context_release, "context release", "init run", "Destroying the context."},
    {phase::driver_init_one_gpu, "driver init, one GPU visible", "init",
     "cuInit with only the first selected GPU visible, where there are several."},
    {phase::first_kernel, "first kernel", "run",
     "From exec to the first finished kernel, or to the end if there is none."},
    {phase::total, "whole run", "run warm", "From start to end."},
    {phase::host_work, "host work", "run",
     "Time outside the other phases in which the kernel shows a thread running, or waiting for a processor."},
    {phase::waiting, "waiting", "run",
     "Time off the CPU in which the command was seen blocked, or reading pages from a disk."},
    {phase::library_load, "library loading", "run",
     "Mapping and relocating shared objects, and sampled time in their constructors."},
    {phase::ptx_jit, "PTX JIT", "run", "Time inside the driver's PTX compiler."},
    {phase::module_load, "module loading", "run", "Loading and linking device code, JIT aside."},
    {phase::runtime_compile, "run-time compilation", "run",
     "NVRTC, nvJitLink, NVVM, and compiler processes."},
    {phase::allocation, "allocation", "run", "The first allocations of GPU memory."},
    {phase::pinned_allocation, "pinned allocation", "run", "Allocating and registering pinned host memory."},
    {phase::gpu_work, "GPU work", "run", "The copies, later launches and waits for the GPU that were timed."},
    {phase::driver_other, "other driver time", "run",
     "Sampled CPU time in the driver and the runtime, outside the calls that are traced."},
    {phase::cached_load, "load from cache", "warm", "Loading all the modules from the filled cache."},
    {phase::first_copy, "first copy", "copy",
     "A fresh process's first copy to the GPU, from pageable memory."},
    {phase::small_copy, "smallest copy", "copy", "The steady time of the smallest pinned copy to the GPU."},
    {phase::large_copy, "largest copy", "copy", "The steady time of the largest pinned copy to the GPU."},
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

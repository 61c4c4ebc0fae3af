#include "gpuprobe/worker/allocation.hpp"

#include "gpuprobe/report/phases.hpp"
#include "gpuprobe/report/statistics.hpp"
#include "gpuprobe/worker/sampling.hpp"

namespace gpuprobe::worker {
namespace {

using report::AllocationKind;

template <class Allocate, class Free>
void sample_allocation(AllocationKind kind, std::size_t size, Allocate allocate, Free free) {
  begin_phase(report::Phase::steady_allocation);
  allocate();
  free();
  report::Samples allocating;
  report::Samples freeing;
  sample_within(Millis(40), 100, [&](std::uint32_t) {
    allocating.push_back(time_of(allocate));
    freeing.push_back(time_of(free));
  });
  send_event({.allocation = report::Allocation{kind, size, report::distribution_of(allocating),
                                               report::distribution_of(freeing)}});
}

bool has_memory_pools(const DriverApi& cuda, CUdevice device) {
  int supported = 0;
  return cuda.allocate_async &&
         cuda.device_attribute.attempt(&supported, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, device) &&
         supported != 0;
}

}  // namespace

void time_first_allocations(const DriverApi& cuda, CUdevice device) {
  if (has_memory_pools(cuda, device)) {
    CUdeviceptr pooled = 0;
    timed_phase(report::Phase::first_pool_allocation, [&] { cuda.allocate_async(&pooled, 1U, nullptr); });
    cuda.free_async(pooled, nullptr);
    cuda.synchronize();
  } else {
    skip_phase(report::Phase::first_pool_allocation, "this driver or GPU has no cuMemAllocAsync");
  }
  Owned pinned(cuda.free_pinned);
  timed_phase(report::Phase::first_pinned_allocation, [&] { cuda.allocate_pinned(pinned.out(), 1U, 0U); });
}

void time_steady_allocations(const DriverApi& cuda, CUdevice device) {
  const std::size_t free = gpu_memory(cuda).free;
  CUdeviceptr block = 0;
  void* pinned = nullptr;
  for (const std::size_t size : {1 * KiB, 1 * MiB, 32 * MiB}) {
    if (size > free / 8) {
      break;  // the rest belongs to whoever else uses this GPU
    }
    const auto allocate = [&] { cuda.allocate(&block, size); };
    const auto release = [&] { cuda.free(block); };
    sample_allocation(AllocationKind::device, size, allocate, release);
    {
      const auto held = allocate_on_device(cuda, size);
      sample_allocation(AllocationKind::device_held, size, allocate, release);
    }
    if (has_memory_pools(cuda, device)) {
      sample_allocation(
          AllocationKind::pool, size, [&] { cuda.allocate_async(&block, size, nullptr); },
          [&] { cuda.free_async(block, nullptr); });
      cuda.synchronize();
    }
    sample_allocation(
        AllocationKind::pinned, size, [&] { cuda.allocate_pinned(&pinned, size, 0U); },
        [&] { cuda.free_pinned(pinned); });
  }
}

}  // namespace gpuprobe::worker

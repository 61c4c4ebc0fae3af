#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "gpuprobe/host/numa.hpp"
#include "gpuprobe/report/phases.hpp"
#include "gpuprobe/worker/gdrcopy.hpp"
#include "gpuprobe/worker/kernels.hpp"
#include "gpuprobe/worker/nvml.hpp"
#include "gpuprobe/worker/start_up.hpp"
#include "gpuprobe/worker/tasks.hpp"

namespace gpuprobe::worker {
namespace {

/// Every method that the driver offers by itself.
class DriverRoute : public Route {
 public:
  DriverRoute(const DriverApi& cuda, report::Method method, CUstream stream, const Kernel* kernel,
              report::CopyPoint& point)
      : cuda_(cuda),
        stream_(stream),
        kernel_(kernel),
        size_(point.size_bytes),
        device_(allocate_on_device(cuda, size_)),
        pinned_(cuda.free_pinned),
        registered_(cuda.unregister_host) {
    if (method == report::Method::pageable || method == report::Method::registered) {
      point.setup = time_of([&] { pageable_.emplace(size_); });
    } else {
      point.setup = time_of([&] {
        cuda.allocate_pinned(pinned_.out(), size_, kernel != nullptr ? CU_MEMHOSTALLOC_DEVICEMAP + 0U : 0U);
      });
    }
    if (method == report::Method::registered) {
      point.setup = time_of([&] { cuda.register_host(pageable_->get(), size_, 0U); });
      *registered_.out() = pageable_->get();
    }
    if (kernel != nullptr) {
      cuda.mapped_address(&mapped_, pinned_.get(), 0U);
    }
  }

  void copy(report::Direction direction) override {
    const bool inward = direction == report::Direction::to_device;
    if (kernel_ != nullptr) {
      constexpr unsigned threads = 256;
      const auto blocks = static_cast<unsigned>(std::clamp<std::size_t>(size_ / 16 / threads, 1, 1024));
      kernel_->launch(blocks, threads, stream_, inward ? device() : mapped_, inward ? mapped_ : device(),
                      std::uint64_t{size_});
    } else if (inward) {
      cuda_.copy_to_device_async(device(), host(), size_, stream_);
    } else {
      cuda_.copy_to_host_async(host(), device(), size_, stream_);
    }
    cuda_.await_stream(stream_);
  }
  unsigned char* host() override {
    return pageable_ ? pageable_->get() : static_cast<unsigned char*>(pinned_.get());
  }
  CUdeviceptr device() override { return device_.get(); }

 private:
  const DriverApi& cuda_;
  CUstream stream_;
  const Kernel* kernel_;
  std::size_t size_;
  Owned<CUdeviceptr> device_;
  std::optional<HostBuffer> pageable_;
  Owned<void*> pinned_;
  Owned<void*> registered_;
  CUdeviceptr mapped_ = 0;
};

/// Sends a pattern to the GPU, wipes the host buffer and fetches the pattern back. Returns the slower median.
Millis measure_both_ways(const DriverApi& cuda, Route& route, report::Method method,
                         report::CopyPoint point) {
  const std::size_t size = point.size_bytes;
  const auto seed = static_cast<unsigned>(size % 199);
  Millis slowest{};
  for (const report::Direction direction : {report::Direction::to_device, report::Direction::to_host}) {
    if (direction == report::Direction::to_device) {
      write_pattern(route.host(), size, seed);
    } else {
      std::memset(route.host(), 0, size);
    }
    sample_copies(point, [&] { route.copy(direction); });
    slowest = std::max(slowest, point.steady.median);
    send_event({.curve = report::Curve{.method = method, .direction = direction, .points = {point}}});
  }
  check_pattern(route.host(), size, seed, method);
  if (method == report::Method::gdrcopy) {
    // Both directions go through one mapping, so only the driver can tell that it is the right memory.
    cuda.copy_to_host(route.host(), route.device(), size);
    check_pattern(route.host(), size, seed, method);
  }
  return slowest;
}

/// An idle GPU lowers its link speed, so the link is read while copies are queued.
void send_link_under_load(const DriverApi& cuda, const report::Gpu& gpu, CUstream stream) {
  begin_phase(report::Phase::inventory);
  const Nvml nvml;
  constexpr std::size_t size = 16 * MiB;
  const auto host = allocate_pinned(cuda, size);
  const auto device = allocate_on_device(cuda, size);
  std::optional<report::PcieLink> best;
  // A link can take a moment to retrain.
  for (const Stopwatch loaded; loaded.elapsed() < Millis(500);) {
    for (int copy = 0; copy < 32; ++copy) {
      cuda.copy_to_device_async(device.get(), host.get(), size, stream);
    }
    const auto link = nvml.link_of(gpu.pci_bus_id);
    cuda.await_stream(stream);
    if (link && (!best || link->generation * link->width > best->generation * best->width)) {
      best = link;
    }
    if (!link || (link->generation >= link->max_generation && link->width >= link->max_width)) {
      break;
    }
  }
  send_event({.link = best});
}

void measure_method(const Request& request) {
  std::optional<GdrCopy> gdr;
  if (request.method == report::Method::gdrcopy) {
    gdr.emplace();
  }
  const StartedDriver driver;
  const DriverApi& cuda = driver.cuda();
  const report::Gpu& gpu = driver.gpu(request);
  const auto context = timed_context(cuda, gpu.index);
  begin_phase(report::Phase::transfer);
  const auto stream = make_stream(cuda);
  std::optional<Kernel> kernel;
  if (request.method == report::Method::mapped) {
    kernel.emplace(cuda, copy_ptx(gpu.arch.value_or(cuda::Arch{})));
  }
  const std::size_t free = gpu_memory(cuda).free;
  for (const std::uint64_t size : request.sizes) {
    if (size > free / 2) {
      throw Unavailable(fmt::format("{} is more than half of the free GPU memory", format_bytes(size)));
    }
    begin_phase(report::Phase::transfer);
    report::CopyPoint point{.size_bytes = size};
    const Kernel* copy_kernel = kernel ? &*kernel : nullptr;
    const auto route =
        gdr ? gdr->make_route(cuda, point)
            : std::make_unique<DriverRoute>(cuda, request.method, stream.get(), copy_kernel, point);
    const Millis slower_median = measure_both_ways(cuda, *route, request.method, point);
    // Reads through a GDRCopy mapping are so slow that the large sizes would take minutes.
    if (gdr && slower_median > Millis(20) && size != request.sizes.back()) {
      throw Unavailable(fmt::format("too slow to go past {}", format_bytes(size)));
    }
  }
  if (request.thorough) {
    if_available({report::Phase::inventory}, [&] { send_link_under_load(cuda, gpu, stream.get()); });
  }
}

}  // namespace

void run_copy(const Request& request) {
  if_available({report::Phase::transfer}, [&] {
    if (request.node) {
      if (const auto obstacle = host::bind_to_node(*request.node)) {
        throw Unavailable(*obstacle);
      }
    }
    measure_method(request);
  });
}

}  // namespace gpuprobe::worker

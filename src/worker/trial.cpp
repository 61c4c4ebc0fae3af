#include <list>

#include "gpuprobe/report/phases.hpp"
#include "gpuprobe/report/statistics.hpp"
#include "gpuprobe/worker/kernels.hpp"
#include "gpuprobe/worker/module_image.hpp"
#include "gpuprobe/worker/start_up.hpp"
#include "gpuprobe/worker/tasks.hpp"

namespace gpuprobe::worker {
namespace {

/// Chains of short kernels on eight streams, issued one stream at a time. Streams that share a work queue
/// wait for each other.
void time_streams(const DriverApi& cuda, cuda::Arch arch) {
  begin_phase(report::Phase::stream_test);
  constexpr std::size_t stream_count = 8;
  constexpr int chain_length = 4;
  constexpr std::uint64_t kernel_nanoseconds = 100'000;
  const Kernel spin(cuda, spin_ptx(arch));
  std::list<Owned<CUstream>> streams;
  while (streams.size() < stream_count) {
    streams.push_back(make_stream(cuda));
  }
  report::Samples samples(5);
  for (Millis& sample : samples) {
    sample = time_of([&] {
      for (const auto& stream : streams) {
        for (int link = 0; link < chain_length; ++link) {
          spin.launch(1, 1, stream.get(), kernel_nanoseconds);
        }
      }
      cuda.synchronize();
    });
  }
  end_phase(report::Phase::stream_test, report::median(samples));
}

}  // namespace

void run_trial(const Request& request) {
  std::vector<ModuleImage> images(request.modules.begin(), request.modules.end());
  const Stopwatch since_start;
  const StartedDriver driver;
  const DriverApi& cuda = driver.cuda();
  const report::Gpu& gpu = driver.gpu(request);
  const auto context = timed_context(cuda, gpu.index);
  {
    begin_phase(report::Phase::module_load);
    std::list<Owned<CUmodule>> modules;
    for (ModuleImage& image : images) {
      modules.push_back(image.load(cuda));
    }
    allocate_on_device(cuda, 1);
    end_phase(report::Phase::cold_start, since_start.elapsed());
    send_memory_use(cuda);
  }
  if (request.thorough) {
    time_streams(cuda, gpu.arch.value_or(cuda::Arch{}));
  }
}

void run_hold(const Request& request) {
  const StartedDriver driver;
  const auto context = timed_context(driver.cuda(), driver.gpu(request).index);
  send_event({.kind = Event::Kind::ready});
  receive_request();
}

}  // namespace gpuprobe::worker

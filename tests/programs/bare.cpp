// A driver API program that shares no code with gpuprobe. It prints its own measurements as JSON.
//
//     bare start      times cuInit, the context and the first allocation
//     bare copy       also times pinned copies of 1 byte and of 256 MiB
//     bare launch N   also times N launches
//     bare idle N     keeps an unused context for N seconds
#include <cuda.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

namespace {

void check(CUresult result) {
  if (result != CUDA_SUCCESS) {
    std::fprintf(stderr, "CUDA error %d\n", result);
    std::_Exit(1);
  }
}

template <class Work>
double median_ms(int repeats, Work work) {
  std::vector<double> times;
  for (int run = 0; run < repeats; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    times.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

void time_copies() {
  constexpr std::size_t large = std::size_t{256} << 20U;
  void* host = nullptr;
  CUdeviceptr device = 0;
  CUstream stream = nullptr;
  check(cuMemHostAlloc(&host, large, 0));
  check(cuMemAlloc(&device, large));
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  const auto copy = [&](std::size_t size) {
    check(cuMemcpyHtoDAsync(device, host, size, stream));
    check(cuStreamSynchronize(stream));
  };
  std::printf(R"(, "small_copy": %f)", median_ms(2000, [&] { copy(1); }));
  std::printf(R"(, "large_copy": %f)", median_ms(15, [&] { copy(large); }));
}

void time_launches(int count) {
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  check(cuModuleLoadData(&module,
                         ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry empty() { ret; }"));
  check(cuModuleGetFunction(&kernel, module, "empty"));
  const double batch = median_ms(20, [&] {
    for (int launch = 0; launch < count / 20; ++launch) {
      check(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
    }
    check(cuCtxSynchronize());
  });
  std::printf(R"(, "launch": %.9f)", batch * 20 / count);
}

}  // namespace

int main(int count, char** arguments) {
  const std::string mode = count > 1 ? arguments[1] : "start";
  const int number = count > 2 ? std::stoi(arguments[2]) : 0;
  CUcontext context = nullptr;
  CUdeviceptr memory = 0;
  std::printf(R"({"driver_init": %f)", median_ms(1, [] { check(cuInit(0)); }));
  std::printf(R"(, "context_create": %f)", median_ms(1, [&] {
                check(cuDevicePrimaryCtxRetain(&context, 0));
                check(cuCtxSetCurrent(context));
              }));
  if (mode == "idle") {
    std::this_thread::sleep_for(std::chrono::seconds(number));
  } else {
    std::printf(R"(, "first_allocation": %f)", median_ms(1, [&] { check(cuMemAlloc(&memory, 1)); }));
  }
  if (mode == "copy") {
    time_copies();
  } else if (mode == "launch") {
    time_launches(number);
  }
  std::printf("}\n");
}

#include "gpuprobe/worker/runtime.hpp"

#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include "gpuprobe/worker/channel.hpp"
#include "gpuprobe/worker/library.hpp"

namespace gpuprobe::worker {
namespace {

struct RuntimeApi {
  std::optional<std::string> path;
  decltype(&cudaSetDevice) set_device = cudaSetDevice;
  cudaError_t (*allocate)(void**, std::size_t) = cudaMalloc;
  decltype(&cudaFree) free = cudaFree;
  decltype(&cudaRuntimeGetVersion) version = cudaRuntimeGetVersion;
  decltype(&cudaGetErrorName) error_name = cudaGetErrorName;
};

std::optional<RuntimeApi> runtime_in(const Library& library) {
  RuntimeApi api{library.path(),
                 library.find<decltype(cudaSetDevice)>("cudaSetDevice"),
                 library.find<cudaError_t(void**, std::size_t)>("cudaMalloc"),
                 library.find<decltype(cudaFree)>("cudaFree"),
                 library.find<decltype(cudaRuntimeGetVersion)>("cudaRuntimeGetVersion"),
                 library.find<decltype(cudaGetErrorName)>("cudaGetErrorName")};
  const bool whole = api.set_device != nullptr && api.allocate != nullptr && api.free != nullptr &&
                     api.version != nullptr && api.error_name != nullptr;
  return whole ? std::optional(api) : std::nullopt;
}

/// `time` adds up over attempts, since a runtime that then gives up may already have started the driver.
cudaError_t try_first_malloc(const RuntimeApi& api, report::Phase phase, int device, Millis& time) {
  void* memory = nullptr;
  cudaError_t status = cudaSuccess;
  time += time_of([&] {
    // From CUDA 12 on cudaSetDevice makes the context, so it belongs inside the figure.
    if (device != 0) {
      status = api.set_device(device);
    }
    if (status == cudaSuccess) {
      status = api.allocate(&memory, 1);
    }
  });
  if (status == cudaSuccess) {
    end_phase(phase, time);
    api.free(memory);
    int version = 0;
    api.version(&version);
    send_event({.runtime = report::Runtime{api.path, cuda::Version::from_api(version)}});
  }
  return status;
}

bool needs_newer_driver(cudaError_t status) {
  return status == cudaErrorInsufficientDriver || status == cudaErrorCallRequiresNewerDriver;
}

void check_runtime_status(const RuntimeApi& api, cudaError_t status) {
  if (status != cudaSuccess) {
    const int code = static_cast<int>(status);
    throw TaskFailed({.code = cuda::ErrorCode{code},
                      .detail = fmt::format("cudaMalloc returned {} ({}) in {}", code, api.error_name(status),
                                            api.path.value_or("the built-in runtime"))});
  }
}

}  // namespace

void time_first_cuda_malloc(report::Phase phase, const std::optional<std::string>& runtime, int device) {
  begin_phase(phase);
  Millis time{};
  if (runtime) {
    const Library library(decode_path(*runtime));
    const auto api = runtime_in(library);
    if (!api) {
      throw TaskFailed({.kind = report::Failure::Kind::load_error,
                        .detail = library ? library.path() + " is not a CUDA runtime: it has no cudaMalloc"
                                          : library.error()});
    }
    return check_runtime_status(*api, try_first_malloc(*api, phase, device, time));
  }
  const cudaError_t built_in = try_first_malloc({}, phase, device, time);
  if (!needs_newer_driver(built_in)) {
    return check_runtime_status({}, built_in);
  }
  for (const char* name : {"libcudart.so", "libcudart.so.12", "libcudart.so.11.0", "libcudart.so.10.2"}) {
    const auto api = runtime_in(Library(name));
    if (!api) {
      continue;
    }
    const cudaError_t status = try_first_malloc(*api, phase, device, time);
    if (!needs_newer_driver(status)) {
      return check_runtime_status(*api, status);
    }
  }
  throw Unavailable(
      fmt::format("the driver is too old for the built-in CUDA {} runtime; name another with --runtime",
                  cuda::Version::from_api(CUDART_VERSION).str()));
}

}  // namespace gpuprobe::worker

#include "gpuprobe/worker/driver_api.hpp"

#include <fmt/format.h>

namespace gpuprobe::worker {

void throw_cuda_error(const Library& driver, const char* call, CUresult code) {
  const char* name = nullptr;
  if (auto* name_of_error = driver.find<decltype(cuGetErrorName)>("cuGetErrorName")) {
    name_of_error(code, &name);
  }
  const int number = static_cast<int>(code);
  const std::string detail = fmt::format("{} returned {}{}", replace_all(call, "_v2", ""), number,
                                         name != nullptr ? fmt::format(" ({})", name) : "");
  if (code == CUDA_ERROR_NOT_SUPPORTED) {
    throw Unavailable(detail);
  }
  throw TaskFailed({.code = cuda::ErrorCode{number}, .detail = detail});
}

Library load_driver() {
  Library driver("libcuda.so.1");
  if (driver) {
    return driver;
  }
  // The toolkit's stub has only the linker's name. Finding it says more than finding nothing.
  Library stub("libcuda.so");
  if (stub && contains(stub.path(), "stub")) {
    return stub;
  }
  throw TaskFailed({.kind = report::Failure::Kind::load_error, .detail = driver.error()});
}

GpuMemory gpu_memory(const DriverApi& cuda) {
  GpuMemory memory;
  cuda.memory_info(&memory.free, &memory.total);
  return memory;
}

Owned<CUdeviceptr> allocate_on_device(const DriverApi& cuda, std::size_t size) {
  Owned memory(cuda.free);
  cuda.allocate(memory.out(), size);
  return memory;
}

Owned<void*> allocate_pinned(const DriverApi& cuda, std::size_t size) {
  Owned memory(cuda.free_pinned);
  cuda.allocate_pinned(memory.out(), size, 0U);
  return memory;
}

Owned<CUstream> make_stream(const DriverApi& cuda) {
  Owned stream(cuda.destroy_stream);
  cuda.create_stream(stream.out(), CU_STREAM_NON_BLOCKING);
  return stream;
}

PrimaryContext::PrimaryContext(const DriverApi& cuda, int ordinal) : cuda_(cuda) {
  cuda.device(&device_, ordinal);
  cuda.retain_context(&context_, device_);
  cuda.set_context(context_);
}

}  // namespace gpuprobe::worker

// A fake libcudart. Like the real one it opens the driver itself and asks it for its entry points.
#include <cuda.h>
#include <dlfcn.h>

#include "script.hpp"

namespace {

template <class... Args>
int call_driver(const char* name, Args... arguments) {
  static auto* const get = reinterpret_cast<decltype(&cuGetProcAddress_v2)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2"));
  void* function = nullptr;
  get(name, &function, 12000, 0, nullptr);
  return reinterpret_cast<CUresult (*)(Args...)>(function)(arguments...);
}

thread_local int chosen = 0;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cudaSetDevice(int device) {
  chosen = device;
  CUcontext context = nullptr;
  int status = call_driver("cuInit", 0U);
  status = status != 0 ? status : call_driver("cuDevicePrimaryCtxRetain", &context, device);
  return status != 0 ? status : call_driver("cuCtxSetCurrent", context);
}

int cudaMalloc(void** memory, std::size_t size) {
  int status = fake::obey("cudaMalloc");
  status = status != 0 ? status : cudaSetDevice(chosen);
  return status != 0 ? status : call_driver("cuMemAlloc", memory, size);
}

int cudaFree(void* memory) { return call_driver("cuMemFree", memory); }
int cudaGetDeviceCount(int* count) {
  return call_driver("cuInit", 0U) != 0 ? 100 : call_driver("cuDeviceGetCount", count);
}
const char* cudaGetErrorName(int /*error*/) { return "cudaErrorFake"; }

int cudaRuntimeGetVersion(int* version) {
  *version = 10020;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)

#pragma once

#include <array>
#include <cstdint>

// The functions that the tracer wraps. All take only integers and pointers.
namespace gpuprobe::tracer {

enum class Role : std::uint8_t {
  // In the driver.
  init,
  get_proc,
  retain_context,
  create_context,
  release_context,
  /// It is handed device code.
  load_image,
  module,
  allocate,
  pin,
  launch,
  copy,
  /// A copy that waits for the kernels before it.
  blocking_copy,
  wait,
  /// Recorded only when it fails.
  query,
  // In any library.
  compile,
  jit,
  // In libc.
  fork,
  start_thread,
  // In libc, when the driver calls them.
  open,
  open_stream,
  get_variable,
};

struct Hook {
  /// Suffixes such as _v2 and _ptsz do not count. A final * stands for any ending.
  const char* name;
  Role role;
};

/// The first match counts.
inline constexpr auto hooks = std::to_array<Hook>({
    {"cuInit", Role::init},
    {"cuGetProcAddress", Role::get_proc},
    {"cuDevicePrimaryCtxRetain", Role::retain_context},
    {"cuCtxCreate", Role::create_context},
    {"cuCtxDestroy", Role::release_context},
    {"cuDevicePrimaryCtxRelease", Role::release_context},
    {"cuDevicePrimaryCtxReset", Role::release_context},
    {"cuModuleLoadData", Role::load_image},
    {"cuModuleLoadDataEx", Role::load_image},
    {"cuModuleLoadFatBinary", Role::load_image},
    {"cuModuleLoad", Role::load_image},
    {"cuLinkAddData", Role::load_image},
    {"cuLinkAddFile", Role::load_image},
    {"cuLinkComplete", Role::load_image},
    {"cuLibraryLoadData", Role::load_image},
    {"cuLibraryLoadFromFile", Role::load_image},
    {"cuLibraryGetModule", Role::module},
    {"cuLibraryGetKernel", Role::module},
    {"cuKernelGetFunction", Role::module},
    {"cuModuleGetFunction", Role::module},
    {"cuMemAllocHost", Role::pin},
    {"cuMemHostAlloc", Role::pin},
    {"cuMemHostRegister", Role::pin},
    {"cuMemAlloc*", Role::allocate},
    {"cuMemCreate", Role::allocate},
    {"cuMemMap", Role::allocate},
    {"cuArrayCreate", Role::allocate},
    {"cuArray3DCreate", Role::allocate},
    {"cuIpcOpenMemHandle", Role::allocate},
    {"cuLaunchKernel", Role::launch},
    {"cuLaunchKernelEx", Role::launch},
    {"cuLaunchCooperativeKernel", Role::launch},
    {"cuGraphLaunch", Role::launch},
    {"cuMemcpy", Role::blocking_copy},
    {"cuMemcpyDtoH", Role::blocking_copy},
    {"cuMemcpy*", Role::copy},
    {"cuMemset*", Role::copy},
    {"cuCtxSynchronize", Role::wait},
    {"cuStreamSynchronize", Role::wait},
    {"cuEventSynchronize", Role::wait},
    {"cuDeviceGetCount", Role::query},
    {"cuCtxGetCurrent", Role::query},
    {"cuCtxSetCurrent", Role::query},
    {"nvrtcCompileProgram", Role::compile},
    {"nvvmCompileProgram", Role::compile},
    {"nvJitLinkComplete", Role::compile},
    {"nvJitLinkAdd*", Role::compile},
    {"__nvJitLinkComplete*", Role::compile},
    {"__nvJitLinkAdd*", Role::compile},
    {"__cuda_CallJitEntryPoint", Role::jit},
    {"fork", Role::fork},
    {"pthread_create", Role::start_thread},
    {"open", Role::open},
    {"open64", Role::open},
    {"fopen", Role::open_stream},
    {"fopen64", Role::open_stream},
    {"getenv", Role::get_variable},
});

consteval std::uint32_t hook_index(const char* name) {
  std::uint32_t index = 0;
  while (__builtin_strcmp(hooks.at(index).name, name) != 0) {
    ++index;
  }
  return index;
}

}  // namespace gpuprobe::tracer

#pragma once

#include <array>
#include <cstdint>

// The functions that the tracer wraps. All take only integers and pointers.
namespace gpuprobe::inject {

enum class Role : std::uint8_t {
  // In the driver.
  init,
  get_proc,
  retain_context,
  create_context,
  release_context,
  green_context,
  /// It is handed device code.
  load_image,
  module,
  /// Its second argument is the size.
  allocate,
  allocate_other,
  pin,
  launch,
  /// A copy from the host: destination, source, size.
  upload,
  copy,
  /// A copy that waits for the kernels before it.
  blocking_copy,
  wait,
  begin_capture,
  /// It ends the capture of a graph, or makes one ready to launch.
  finish_graph,
  driver_version,
  free_memory,
  /// Recorded only when it fails.
  query,
  // In any library.
  compile,
  jit,
  // In libc.
  fork,
  /// It gets or sets the foreground group or the session of the terminal in its first argument.
  job_control,
  /// It writes to a descriptor or a stream, or sends a signal.
  last_words,
  wait_for_child,
  // In libc. A limit can make these fail, or they change one.
  start_thread,
  reserve_space,
  resize_file,
  lock_memory,
  set_limit,
  // In libc, when the driver calls them.
  open,
  open_stream,
  get_variable,
  // In libc. These are only looked at, and then jumped to.
  /// It asks whether the path in its first argument exists; or, with `at`, in its second.
  probe_path,
  probe_path_at,
  // A loop may keep trying each of these.
  connect,
  look_up_name,
  lock,
  yield,
  /// It executes a program with the environment in the argument named, or else with `environ`.
  exec_with_environ,
  exec_with_third,
  exec_with_sixth,
  device_control,
  terminal_test,
};

constexpr bool is_in_driver(Role role) { return role <= Role::query; }
constexpr bool is_only_observed(Role role) { return role >= Role::probe_path; }
constexpr bool explains_endings(Role role) {
  return role == Role::last_words || role == Role::wait_for_child;
}
constexpr bool meets_limits(Role role) { return role >= Role::start_thread && role <= Role::set_limit; }
constexpr bool may_be_retried(Role role) { return role >= Role::probe_path && role <= Role::yield; }
constexpr bool is_exec(Role role) { return role >= Role::exec_with_environ && role <= Role::exec_with_sixth; }

struct Hook {
  /// Suffixes such as _v2 and _ptsz do not count. A final * stands for any ending.
  const char* name;
  Role role;
};

/// The first match that is wanted between the two objects counts.
inline constexpr auto hooks = std::to_array<Hook>({
    {"cuInit", Role::init},
    {"cuGetProcAddress", Role::get_proc},
    {"cuDevicePrimaryCtxRetain", Role::retain_context},
    {"cuCtxCreate", Role::create_context},
    {"cuCtxDestroy", Role::release_context},
    {"cuDevicePrimaryCtxRelease", Role::release_context},
    {"cuDevicePrimaryCtxReset", Role::release_context},
    {"cuGreenCtxCreate", Role::green_context},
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
    {"cuMemAllocPitch", Role::allocate_other},
    {"cuMemAlloc*", Role::allocate},
    {"cuMemCreate", Role::allocate},
    {"cuMemMap", Role::allocate},
    {"cuArrayCreate", Role::allocate_other},
    {"cuArray3DCreate", Role::allocate_other},
    {"cuIpcOpenMemHandle", Role::allocate_other},
    {"cuLaunchKernel", Role::launch},
    {"cuLaunchKernelEx", Role::launch},
    {"cuLaunchCooperativeKernel", Role::launch},
    {"cuGraphLaunch", Role::launch},
    {"cuMemcpy", Role::blocking_copy},
    {"cuMemcpyDtoH", Role::blocking_copy},
    {"cuMemcpyHtoD", Role::upload},
    {"cuMemcpyHtoDAsync", Role::upload},
    {"cuMemcpy*", Role::copy},
    {"cuMemset*", Role::copy},
    {"cuCtxSynchronize", Role::wait},
    {"cuStreamSynchronize", Role::wait},
    {"cuEventSynchronize", Role::wait},
    {"cuStreamBeginCapture", Role::begin_capture},
    {"cuStreamEndCapture", Role::finish_graph},
    {"cuGraphInstantiate*", Role::finish_graph},
    {"cuDriverGetVersion", Role::driver_version},
    {"cuMemGetInfo", Role::free_memory},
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
    {"fallocate", Role::reserve_space},
    {"fallocate64", Role::reserve_space},
    {"posix_fallocate", Role::reserve_space},
    {"posix_fallocate64", Role::reserve_space},
    {"ftruncate", Role::resize_file},
    {"ftruncate64", Role::resize_file},
    {"mlock", Role::lock_memory},
    {"mlock2", Role::lock_memory},
    {"mlockall", Role::lock_memory},
    {"setrlimit", Role::set_limit},
    {"setrlimit64", Role::set_limit},
    {"prlimit", Role::set_limit},
    {"prlimit64", Role::set_limit},
    {"tcgetpgrp", Role::job_control},
    {"tcsetpgrp", Role::job_control},
    {"tcgetsid", Role::job_control},
    {"ioctl", Role::device_control},
    {"isatty", Role::terminal_test},
    {"open", Role::open},
    {"open64", Role::open},
    {"fopen", Role::open_stream},
    {"fopen64", Role::open_stream},
    {"getenv", Role::get_variable},
    {"open", Role::probe_path},
    {"open64", Role::probe_path},
    {"stat", Role::probe_path},
    {"stat64", Role::probe_path},
    {"lstat", Role::probe_path},
    {"lstat64", Role::probe_path},
    {"access", Role::probe_path},
    {"eaccess", Role::probe_path},
    {"mkdir", Role::probe_path},
    {"__xstat", Role::probe_path_at},
    {"__xstat64", Role::probe_path_at},
    {"__lxstat", Role::probe_path_at},
    {"__lxstat64", Role::probe_path_at},
    {"faccessat", Role::probe_path_at},
    {"openat", Role::probe_path_at},
    {"openat64", Role::probe_path_at},
    {"connect", Role::connect},
    {"getaddrinfo", Role::look_up_name},
    {"gethostbyname", Role::look_up_name},
    {"gethostbyname_r", Role::look_up_name},
    {"flock", Role::lock},
    {"waitpid", Role::wait_for_child},
    {"wait4", Role::wait_for_child},
    {"wait", Role::wait_for_child},
    {"wait3", Role::wait_for_child},
    {"write", Role::last_words},
    {"fwrite", Role::last_words},
    {"fputs", Role::last_words},
    {"fputc", Role::last_words},
    {"putc", Role::last_words},
    {"fwrite_unlocked", Role::last_words},
    {"fputs_unlocked", Role::last_words},
    {"fputc_unlocked", Role::last_words},
    {"__overflow", Role::last_words},
    {"error", Role::last_words},
    {"fprintf", Role::last_words},
    {"__fprintf_chk", Role::last_words},
    {"vfprintf", Role::last_words},
    {"__vfprintf_chk", Role::last_words},
    {"perror", Role::last_words},
    {"dup2", Role::last_words},
    {"putchar", Role::last_words},
    {"printf", Role::last_words},
    {"__printf_chk", Role::last_words},
    {"__assert_fail", Role::last_words},
    {"kill", Role::last_words},
    {"killpg", Role::last_words},
    {"raise", Role::last_words},
    {"sched_yield", Role::yield},
    {"execv", Role::exec_with_environ},
    {"execvp", Role::exec_with_environ},
    {"execl", Role::exec_with_environ},
    {"execlp", Role::exec_with_environ},
    {"system", Role::exec_with_environ},
    {"popen", Role::exec_with_environ},
    {"execve", Role::exec_with_third},
    {"execvpe", Role::exec_with_third},
    {"fexecve", Role::exec_with_third},
    {"posix_spawn", Role::exec_with_sixth},
    {"posix_spawnp", Role::exec_with_sixth},
});

consteval std::uint32_t hook_index(const char* name) {
  std::uint32_t index = 0;
  while (__builtin_strcmp(hooks.at(index).name, name) != 0) {
    ++index;
  }
  return index;
}

}  // namespace gpuprobe::inject

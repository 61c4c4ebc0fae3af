#include "gpuprobe/trace/callers.hpp"

#include <algorithm>
#include <cctype>

namespace gpuprobe::trace {
namespace {

bool is_loader(const ObjectFile& object) { return starts_with_any(object.name(), {"ld-linux", "ld-2."}); }

bool is_system_object(const ObjectFile& object) {
  return is_loader(object) ||
         starts_with_any(object.name(), {"libc.so", "libm.so", "libpthread.so", "libdl.so", "librt.so",
                                         "libstdc++.so", "libgcc_s.so", "libffi"});
}

/// "cudaMalloc" and "nppsSet_32f", but not "current_time".
bool is_cuda_api(std::string_view function) {
  const std::size_t capital = function.find_first_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  static const Strings families =
      split("cu cuda cublas cudnn cufft curand cusolver cusparse cutensor nccl npp nppi npps nvjpeg", " ");
  return std::find(families.begin(), families.end(), function.substr(0, capital)) != families.end();
}

}  // namespace

bool is_driver_object(const ObjectFile& object) {
  return starts_with_any(object.name(), {"libcuda.so", "libcudart", "libnvidia-"});
}

std::optional<std::string> compiler_library(const ObjectFile& object) {
  for (const auto& [prefix, name] : {std::pair{"libnvrtc", "NVRTC"}, std::pair{"libnvJitLink", "nvJitLink"},
                                     std::pair{"libnvvm", "NVVM"}}) {
    if (object.name().starts_with(prefix)) {
      return name;
    }
  }
  return std::nullopt;
}

std::optional<std::string> compiler_program(const std::string& path) {
  static const Strings compilers = split(
      "nvcc ptxas cicc cudafe++ fatbinary nvlink ninja cc c++ gcc g++ cc1 cc1plus clang clang++ collect2",
      " ");
  // Distributions add a target before the name and a version after it: x86_64-linux-gnu-gcc-12.
  for (const auto& word : split(base_name(path), "-")) {
    if (std::find(compilers.begin(), compilers.end(), word) != compilers.end()) {
      return word;
    }
  }
  return std::nullopt;
}

const ObjectFile* working_object(const Frames& frames, const Programs& programs) {
  for (const Place& frame : frames) {
    if (is_loader(*frame.object) ||
        (!is_system_object(*frame.object) && !programs.is_tracer(*frame.object))) {
      return frame.object;
    }
  }
  return frames.empty() || programs.is_tracer(*frames.front().object) ? nullptr : frames.front().object;
}

bool is_in_loader(const Frames& frames) {
  return std::any_of(frames.begin(), frames.end(),
                     [](const Place& frame) { return is_loader(*frame.object); });
}

const ObjectFile* cuda_caller(const Frames& frames, const Programs& programs) {
  for (const Place& frame : frames) {
    if (!is_driver_object(*frame.object) && !is_system_object(*frame.object) &&
        !programs.is_tracer(*frame.object)) {
      return frame.object;
    }
  }
  return nullptr;
}

std::optional<std::string> outermost_cuda_call(const Frames& frames, const Programs& programs) {
  std::optional<std::string> outermost;
  int objects = 0;
  for (std::size_t at = 0; at < frames.size(); ++at) {
    ObjectFile& object = *frames[at].object;
    // Symbol tables are large, and the call is never far from the driver.
    constexpr int most_objects = 4;
    objects += at > 0 && frames[at - 1].object != &object && !is_driver_object(object) &&
                       !is_system_object(object) && !programs.is_tracer(object)
                   ? 1
                   : 0;
    if (objects > most_objects) {
      break;
    }
    if (const auto& function = object.function_at(frames[at].address); function && is_cuda_api(*function)) {
      outermost = function;
    }
  }
  return outermost;
}

}  // namespace gpuprobe::trace

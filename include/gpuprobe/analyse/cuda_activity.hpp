// What the traced calls say.
#pragma once

#include "gpuprobe/analyse/device_code.hpp"
#include "gpuprobe/analyse/timeline.hpp"

namespace gpuprobe::analyse {

/// What all starts of one command have shown of the machine.
struct Setting {
  Environment environment;
  std::optional<DriverLibrary> driver;
  std::vector<Gpu> gpus;
  std::vector<File> files;
};

/// Whose PTX was compiled.
struct JitSources {
  std::map<const Call*, std::string> by_call;
  /// For a process that was running already.
  std::string sampled;
};

/// Fills in the start's contexts, compilations, launches, errors and cache counts, and puts the calls on the
/// timeline.
JitSources analyse_cuda_activity(const Recording& recording, const FindDeviceCode& find, StackViews& views,
                                 Setting& setting, Timeline& timeline, Start& start);

/// "NVRTC", "NVVM" or "nvJitLink".
std::string compiler_behind(const Call& call);

}  // namespace gpuprobe::analyse

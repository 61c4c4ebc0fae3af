#pragma once

#include "gpuprobe/analyse/cuda_activity.hpp"

namespace gpuprobe::analyse {

/// Turns a recording into a start, and adds to `setting` the GPUs, files and variables that it met. It looks
/// at nothing but the recording and, through `find`, the device code of files whose PTX may have been
/// compiled.
Start analyse_recording(const Recording& recording, const FindDeviceCode& find, Setting& setting);

/// Whether the driver's compiler was seen at work. Naming its source then needs the GPU's architecture.
bool shows_sampled_jit(const Recording& recording);

}  // namespace gpuprobe::analyse

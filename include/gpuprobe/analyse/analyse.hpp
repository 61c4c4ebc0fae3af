#pragma once

#include "gpuprobe/analyse/cuda_activity.hpp"

namespace gpuprobe::analyse {

/// Turns a recording into a start, and adds to `setting` the GPUs, files and variables that it met. Beside
/// the recording it reads only files that the recording names: through `find`, the device code of those whose
/// PTX may have been compiled, and the versions and other copies of libraries and compilers that failed.
Start analyse_recording(const Recording& recording, const FindDeviceCode& find, Setting& setting);

/// Whether the driver's compiler was seen at work. Naming its source then needs the GPU's architecture.
bool shows_sampled_jit(const Recording& recording);

}  // namespace gpuprobe::analyse

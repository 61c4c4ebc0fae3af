#pragma once

#include "gpuprobe/report/machine.hpp"

namespace gpuprobe {

/// What /proc, /sys and /dev say about the driver. Nothing here wakes a GPU, so call it before any
/// measurement.
Driver describe_kernel_driver();

/// What the name of a libcuda file says, once links are resolved.
DriverLibrary describe_driver_library(const std::string& path);

}  // namespace gpuprobe

#pragma once

#include <optional>

#include "gpuprobe/util/text.hpp"

namespace gpuprobe::host {

struct MpsPipe {
  std::string directory;
  /// It belongs to neither this user nor root.
  bool other_user = false;
};

struct KernelDriver {
  std::optional<std::string> version;
  std::optional<MpsPipe> mps;
  Strings device_nodes;
  Strings inaccessible_nodes;
  /// PCI addresses.
  Strings suspended_gpus;
  std::optional<bool> uvm_hmm;
};

/// What /proc, /sys and /dev say about the driver. Nothing here wakes a GPU, so call it before any
/// measurement.
KernelDriver describe_kernel_driver();

struct DriverFile {
  std::string path;
  std::optional<std::string> version;
};

/// What the name of a libcuda file says, once links are resolved.
DriverFile describe_driver_file(const std::string& path);

/// The toolkit's stub, if that is the first libcuda.so on LD_LIBRARY_PATH. Most programs ask for
/// libcuda.so.1, which the stub's directory does not have, and so never meet it.
std::optional<std::string> stub_on_library_path();

}  // namespace gpuprobe::host

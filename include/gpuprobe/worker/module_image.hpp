#pragma once

#include "gpuprobe/worker/driver_api.hpp"

namespace gpuprobe::worker {

/// Device code copied out of a file, so that none of the file's host code has to run.
class ModuleImage {
 public:
  /// Throws TaskFailed if the file cannot be read.
  explicit ModuleImage(const ModuleSource& source);

  /// The image must outlive the module. Relocatable code is compiled but not linked, and gives an empty
  /// handle.
  [[nodiscard]] Owned<CUmodule> load(const DriverApi& cuda);

 private:
  std::string bytes_;
  bool relocatable_;
};

}  // namespace gpuprobe::worker

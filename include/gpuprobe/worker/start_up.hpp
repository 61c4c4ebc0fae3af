#pragma once

#include <memory>

#include "gpuprobe/worker/cuda.hpp"

namespace gpuprobe {

/// Loads and initialises the driver and lists its GPUs, reporting each step.
class StartedDriver {
 public:
  StartedDriver();

  [[nodiscard]] const Cuda& cuda() const { return *cuda_; }
  /// Throws TaskFailed if the driver lists no such GPU.
  [[nodiscard]] const Gpu& gpu(const Request& request) const;

 private:
  std::optional<Cuda> cuda_;
  std::vector<Gpu> gpus_;
};

/// Makes the context as a timed phase.
std::unique_ptr<PrimaryContext> timed_context(const Cuda& cuda, int ordinal);
/// Tells the parent how much of the current GPU's memory is in use.
void send_memory_use(const Cuda& cuda);

}  // namespace gpuprobe

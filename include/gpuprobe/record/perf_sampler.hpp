#pragma once

#include "gpuprobe/inject/log_format.hpp"
#include "gpuprobe/util/file.hpp"

namespace gpuprobe::record {

struct NativeSample {
  inject::Registers registers{};
  std::string stack;
};

/// Has the kernel copy a thread's registers and stack as it uses CPU time. The thread is neither stopped nor
/// signalled, and a debugger can still attach to it.
class PerfSampler {
 public:
  explicit PerfSampler(int tid);
  ~PerfSampler();
  PerfSampler(const PerfSampler&) = delete;
  PerfSampler& operator=(const PerfSampler&) = delete;

  /// The error number if the kernel refused, or else 0.
  [[nodiscard]] int refusal() const { return refusal_; }
  /// The newest sample since the last call.
  std::optional<NativeSample> take();

 private:
  [[nodiscard]] std::string copy_from_ring(std::uint64_t position, std::size_t size) const;

  char* ring_ = nullptr;
  int refusal_ = 0;
};

}  // namespace gpuprobe::record

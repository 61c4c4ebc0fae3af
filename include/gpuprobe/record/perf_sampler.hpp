#pragma once

#include "gpuprobe/inject/log_format.hpp"
#include "gpuprobe/record/perf_ring.hpp"

namespace gpuprobe::record {

struct NativeSample {
  inject::Registers registers{};
  std::string stack;
};

/// The kernel takes some 15 ms to open its first perf event, and then stays ready for a second. Call this
/// before the clock starts, or the sampler misses that much of the start.
void wake_perf_events();

/// Has the kernel copy a thread's registers and stack as it uses CPU time. The thread is neither stopped nor
/// signalled, and a debugger can still attach to it.
class PerfSampler {
 public:
  explicit PerfSampler(int tid);

  /// The error number if the kernel refused, or else 0.
  [[nodiscard]] int refusal() const { return ring_.refusal(); }
  /// The newest sample since the last call.
  std::optional<NativeSample> take();

 private:
  PerfRing ring_;
};

}  // namespace gpuprobe::record

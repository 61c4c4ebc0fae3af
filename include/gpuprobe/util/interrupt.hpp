#pragma once

#include <exception>

namespace gpuprobe::inline util {

/// Unwinds to main, which then dies of the same signal.
struct Interrupted : std::exception {
  explicit Interrupted(int number) : signal(number) {}
  int signal;
};

/// While one exists, SIGINT, SIGTERM, SIGHUP and SIGQUIT are noted instead of ending the process, so that
/// destructors can stop workers and remove temporary files. Main thread only.
class DeferInterrupts {
 public:
  DeferInterrupts();
  ~DeferInterrupts();
  DeferInterrupts(const DeferInterrupts&) = delete;
  DeferInterrupts& operator=(const DeferInterrupts&) = delete;
};

void throw_if_interrupted();

}  // namespace gpuprobe::inline util

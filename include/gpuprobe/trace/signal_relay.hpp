#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>

namespace gpuprobe::trace {

/// While it exists, signals that another process sends to gpuprobe go to the command instead. Those from the
/// terminal reach the command by themselves, and gpuprobe outlives both kinds to write its report.
class SignalRelay {
 public:
  SignalRelay();
  ~SignalRelay();
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;

  /// Passes on what has arrived.
  static void deliver_to(pid_t command);
  /// Whether a signal that asks to stop has arrived.
  static bool interrupted();

 private:
  static constexpr std::array relayed{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
  std::array<struct sigaction, relayed.size()> previous_{};
};

}  // namespace gpuprobe::trace

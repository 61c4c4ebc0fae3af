#pragma once

#include <vector>

#include "gpuprobe/util/process.hpp"
#include "gpuprobe/worker/protocol.hpp"

namespace gpuprobe::probe {

/// A freshly executed worker. A crash or a phase that outlasts its deadline arrives as a failure event.
class WorkerProcess {
 public:
  WorkerProcess(const worker::Request& request, const EnvironmentChanges& environment, Millis timeout);

  /// Sends a further request, with a new limit for each phase.
  void send(const worker::Request& request, Millis timeout);
  /// What has arrived; does not wait.
  std::vector<worker::Event> take_events();
  /// It has finished or failed, and its process has gone.
  [[nodiscard]] bool ended() const { return ended_; }
  /// Signals it to end without waiting, so that several can do so at once.
  void abort();

  /// Waits until one of the workers may have events, or a moment has passed. Throws Interrupted.
  static void await_any(const std::vector<WorkerProcess*>& workers);

 private:
  struct Ends;
  WorkerProcess(Ends ends, const EnvironmentChanges& environment);
  bool receive();
  worker::Event end_with(report::Failure failure);

  Fd socket_;
  Fd output_;
  Subprocess process_;
  std::string received_;
  std::string last_output_;
  report::PhaseName phase_;
  Stopwatch in_phase_;
  Millis timeout_{};
  bool idle_ = false;
  bool ended_ = false;
};

}  // namespace gpuprobe::probe

#pragma once

#include <vector>

#include "gpuprobe/util/process.hpp"
#include "gpuprobe/worker/protocol.hpp"

namespace gpuprobe {

/// A freshly executed worker. A crash or a phase that outlasts its deadline arrives as a failure event.
class WorkerProcess {
 public:
  WorkerProcess(const Request& request, const EnvironmentChanges& environment, Millis timeout);

  /// Sends a further request, with a new limit for each phase.
  void send(const Request& request, Millis timeout);
  /// What has arrived; does not wait.
  std::vector<Event> take_events();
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
  Event end_with(Failure failure);

  Fd socket_;
  Fd output_;
  Process process_;
  std::string received_;
  std::string last_output_;
  std::string phase_;
  Stopwatch in_phase_;
  Millis timeout_{};
  bool idle_ = false;
  bool ended_ = false;
};

}  // namespace gpuprobe

#pragma once

#include <memory>

#include "gpuprobe/probe/selected_gpu.hpp"
#include "gpuprobe/probe/worker_process.hpp"
#include "gpuprobe/util/temp_dir.hpp"
#include "gpuprobe/util/terminal.hpp"

namespace gpuprobe::probe {

/// All that one worker said.
struct Outcome {
  std::vector<worker::Event> events;
  std::optional<report::Failure> failure;

  [[nodiscard]] std::optional<Millis> time_of(report::Phase phase) const;
  [[nodiscard]] std::optional<std::string> skip_reason(report::Phase phase) const;

  /// The last value that the worker gave for one of an event's members.
  template <class T>
  [[nodiscard]] std::optional<T> last(std::optional<T> worker::Event::*member) const {
    std::optional<T> value;
    for (const worker::Event& event : events) {
      if (event.*member) {
        value = event.*member;
      }
    }
    return value;
  }
};

/// A worker that keeps a context on a GPU until it is destroyed, or else why there is none.
struct Holder {
  std::unique_ptr<WorkerProcess> process;
  std::optional<report::Failure> failure;
};

/// Starts workers and follows them. It owns their scratch space and the line of progress on the terminal, and
/// both go when it does.
class WorkerLauncher {
 public:
  /// A phase that takes longer than `timeout` counts as hung.
  explicit WorkerLauncher(Millis timeout) : timeout_(timeout) {}

  /// Runs a worker to its end, for a task that is about no GPU in particular.
  Outcome run(worker::Request request, EnvironmentChanges environment = {});
  Outcome run_on(const SelectedGpu& gpu, worker::Request request, EnvironmentChanges environment = {});
  /// Starts a worker that the caller follows.
  [[nodiscard]] std::unique_ptr<WorkerProcess> start(const SelectedGpu& gpu, worker::Request request,
                                                     EnvironmentChanges environment = {}) const;
  Holder hold(const SelectedGpu& gpu);

  /// An empty JIT cache in the scratch space, and JIT neither forced nor forbidden.
  EnvironmentChanges private_cache();
  fs::path scratch_directory() { return scratch_.make_subdirectory(); }

  /// Shown on a terminal, before the running phase.
  void set_activity(std::string activity) { activity_ = std::move(activity); }
  Progress& progress() { return progress_; }
  [[nodiscard]] Millis timeout() const { return timeout_; }

 private:
  /// Collects events until the worker has ended, or is ready and waits.
  Outcome follow(WorkerProcess& worker);

  Millis timeout_;
  TempDir scratch_;
  Progress progress_;
  std::string activity_ = "starting the driver";
};

}  // namespace gpuprobe::probe

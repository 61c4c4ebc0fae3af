#pragma once

#include <memory>

#include "gpuprobe/binary/selection.hpp"
#include "gpuprobe/probe/machine.hpp"
#include "gpuprobe/probe/worker_process.hpp"
#include "gpuprobe/report/report.hpp"
#include "gpuprobe/util/temp_dir.hpp"
#include "gpuprobe/util/terminal.hpp"

namespace gpuprobe::probe {

struct ProbeOptions {
  /// Indexes and UUIDs; none selects every GPU.
  Strings selectors;
  Millis timeout = Seconds(60);
};

/// How a worker reaches one GPU.
struct Seat {
  /// In the report.
  int index = 0;
  /// In a worker that has `environment`.
  int ordinal = 0;
  EnvironmentChanges environment;
};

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
      value = event.*member ? event.*member : value;
    }
    return value;
  }
};

/// Runs workers on this machine's GPUs, and records in a report which GPUs there are and what failed.
class Bench {
 public:
  Bench(report::Report& report, ProbeOptions options) : report_(report), options_(std::move(options)) {}

  /// Learns the GPUs from the outcome of the very first worker, asks NVML, and applies the selectors.
  /// Throws Error if a selector matches nothing. Afterwards `seats` is empty if nothing can be measured.
  void discover(const Outcome& first);
  void discover() { discover(try_run({}, {.task = worker::Task::list})); }

  [[nodiscard]] const std::vector<Seat>& seats() const { return seats_; }
  /// The first seat of each GPU model that has not failed.
  [[nodiscard]] std::vector<Seat> seats_by_model() const;
  report::Gpu& gpu(const Seat& seat);
  /// What decides which images load there, by this process's environment.
  [[nodiscard]] binary::LoadConditions conditions(const Seat& seat) const;

  Outcome try_run(const Seat& seat, worker::Request request, EnvironmentChanges environment = {});
  /// The same, and records a failure.
  Outcome run(const Seat& seat, worker::Request request, EnvironmentChanges environment = {});
  void record(const Seat& seat, report::Failure failure);
  [[nodiscard]] std::unique_ptr<WorkerProcess> start(const Seat& seat, worker::Request request,
                                                     EnvironmentChanges environment = {}) const;
  /// A worker that keeps a context until it is destroyed; null, with the failure recorded, if it could not.
  std::unique_ptr<WorkerProcess> hold(const Seat& seat);

  /// An empty JIT cache that is removed with the bench, and JIT neither forced nor forbidden.
  EnvironmentChanges private_cache();
  fs::path scratch_directory() { return scratch_.make_subdirectory(); }

  /// Shown on a terminal, before the running phase.
  void set_activity(std::string activity) { activity_ = std::move(activity); }
  Progress& progress() { return progress_; }
  [[nodiscard]] const ProbeOptions& options() const { return options_; }
  report::Report& report() { return report_; }

 private:
  Outcome follow(WorkerProcess& worker);
  void add_mig_instances();
  void apply_selectors();

  report::Report& report_;
  ProbeOptions options_;
  TempDir scratch_;
  Progress progress_;
  std::string activity_ = "starting the driver";
  std::vector<Seat> seats_;
};

}  // namespace gpuprobe::probe

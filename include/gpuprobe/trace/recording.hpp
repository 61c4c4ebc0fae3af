#pragma once

#include <set>

#include "gpuprobe/report/run.hpp"
#include "gpuprobe/trace/output_watch.hpp"
#include "gpuprobe/trace/process_poll.hpp"
#include "gpuprobe/util/process.hpp"

namespace gpuprobe::trace {

/// When to end a command that does not end by itself. At most one is set.
struct Until {
  bool first_kernel = false;
  std::optional<Millis> time;
  std::optional<std::string> pattern;
};

/// One start of the command, as it was observed. It runs the command when it is made.
class Recording {
 public:
  /// Throws Error if the command cannot be started.
  Recording(const Strings& command, EnvironmentChanges environment, const Until& until, bool sampling,
            TempDir& scratch);

  /// How it ended, and what could not be traced.
  [[nodiscard]] const report::Start& outline() const { return outline_; }
  /// Those up to the end of the measurement.
  [[nodiscard]] std::vector<TraceEvent> events() const;
  [[nodiscard]] const ProcessPoll& poll() const { return *poll_; }
  [[nodiscard]] std::string tracer_path() const { return log_ ? log_->tracer_path() : ""; }

 private:
  void follow(Process& process, const Until& until, OutputWatch* output);
  void read_new_events();
  [[nodiscard]] Millis now() const { return log_ ? log_->now() : since_start_.elapsed(); }
  [[nodiscard]] std::optional<std::pair<std::string, Millis>> activity() const;
  [[nodiscard]] bool reached(const Until& until, const OutputWatch* output) const;
  void note_blind_spots(const std::string& program);

  std::optional<SharedLog> log_;
  std::optional<Programs> programs_;
  std::optional<ProcessPoll> poll_;
  Stopwatch since_start_;
  report::Start outline_;
  std::size_t events_read_ = 0;
  /// Records that were unwritten, or calls that were still running, when last looked at.
  std::vector<std::size_t> unwritten_;
  std::vector<std::size_t> running_;
  std::optional<std::size_t> last_sample_;
  std::optional<Millis> first_launch_;
  std::set<std::string> withdrawn_from_;
};

}  // namespace gpuprobe::trace

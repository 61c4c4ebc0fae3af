#include "gpuprobe/analyse/failure.hpp"

#include <csignal>

#include "gpuprobe/analyse/fatal_call.hpp"
#include "gpuprobe/analyse/process_names.hpp"
#include "gpuprobe/report/thresholds.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::analyse {
namespace {

/// The signal that asked gpuprobe to stop, unless the command sent it to its own process group.
std::optional<SentSignal> outside_request(const Recording& recording) {
  const std::optional<SentSignal>& request = recording.stop_request;
  const auto is_its_source = [&](const SentSignal& sent) {
    return sent.signal == request->signal && sent.target <= 0 && sent.at <= request->at &&
           request->at - sent.at < Seconds(1);
  };
  return request && !any_where(recording.signals, is_its_source) ? request : std::nullopt;
}

class FailureAnalysis {
 public:
  FailureAnalysis(const Recording& recording, const Ranks& ranks, const Snapshots& snapshots,
                  const CriticalPath& paths, const Slicer& slicer)
      : recording_(recording), ranks_(ranks), snapshots_(snapshots), paths_(paths), slicer_(slicer) {}

  [[nodiscard]] std::optional<StartFailure> run() const {
    const std::optional<SentSignal> request = outside_request(recording_);
    const Deaths deaths(recording_, ranks_, snapshots_,
                        request ? request->at - lag_of_a_request : Millis::max());
    if (const std::optional<Death> death = deaths.first()) {
      return describe(deaths, *death);
    }
    if (!request || request->signal == SIGINT) {
      return std::nullopt;
    }
    StartFailure failure = process_facts(0, request->at);
    add_outside_signal(0, request->signal, failure);
    return failure;
  }

 private:
  [[nodiscard]] std::string name_of(std::size_t process) const {
    return process == 0 ? "the command" : process_name(recording_, ranks_, process);
  }

  [[nodiscard]] StartFailure process_facts(std::size_t position, Millis at) const {
    const Process& process = recording_.processes[position];
    StartFailure failure{.pid = process.pid,
                         .name = name_of(position),
                         .program = process.executions.empty() ? "" : process.executions.back().program,
                         .rank = ranks_.of(position),
                         .at = at,
                         .ended = process.exit || process.end < recording_.wall};
    if (process.exit && process.exit->signal) {
      failure.signal = process.exit->signal;
    } else if (process.exit) {
      failure.exit_status = process.exit->status;
    }
    return failure;
  }

  /// Goes back from the death to the last moment that shows the program's own work.
  void add_activity(std::size_t process, Reach reach, StartFailure& failure) const {
    constexpr Millis step(10);
    constexpr Millis farthest_back = Seconds(5);
    const bool is_python = recording_.processes[process].python.has_value();
    const Millis earliest = std::max(recording_.processes[process].start, failure.at - farthest_back);
    for (Millis time = failure.at - Millis(1); time >= earliest && !failure.activity; time -= step) {
      slicer_.cut({time, time + Millis(1)}, paths_.from(process, time, reach), [&](const Slice& slice) {
        const bool needs_stack = is_python && !failure.signal;
        if (slice.shows_activity() &&
            (!needs_stack || starts_in_main_script(recording_, slice.view->python_stack))) {
          failure.activity = slice.activity();
          const Frame* site = slice.view->python.site();
          failure.site = site != nullptr ? std::optional(frame_text(site)) : std::nullopt;
        }
      });
    }
  }

  [[nodiscard]] bool was_progressing(std::size_t process, Millis at) const {
    constexpr int looks = 40;
    int busy = 0;
    int seen = 0;
    for (int look = 1; look <= looks; ++look) {
      const Path path = paths_.from(process, at - thresholds::last_stretch * look / looks, Reach::command);
      if (!path.steps.empty()) {
        ++seen;
        busy += path.weight == Weight::working || is_storage(path.steps.back().moment->state) ? 1 : 0;
      }
    }
    return busy >= thresholds::progress_share * seen && busy != 0;
  }

  void add_outside_signal(std::size_t process, int signal, StartFailure& failure) const {
    failure.outside_signal = {signal, failure.at, was_progressing(process, failure.at)};
    failure.activity.reset();
    add_activity(process, Reach::command, failure);
  }

  void add_others(const Deaths& deaths, const Death& first, StartFailure& failure) const {
    constexpr std::size_t most_names = 64;
    const int parent = recording_.processes[first.process].parent;
    for (std::size_t other = 0; other < recording_.processes.size(); ++other) {
      const bool is_peer =
          ranks_.of(other) && recording_.processes[other].end >= first.at - time_to_be_seen_dead;
      const bool is_parent = std::cmp_equal(other, parent) && !failure.rank;
      const std::optional<Death>& death = deaths.of(other);
      if (other == first.process || !(is_peer || is_parent)) {
        continue;
      }
      if (death && failure.followers.size() < most_names) {
        failure.followers.push_back(name_of(other));
      } else if (deaths.is_left_waiting(other) && failure.waiting.size() < most_names) {
        failure.waiting.push_back(name_of(other));
      }
    }
  }

  [[nodiscard]] StartFailure describe(const Deaths& deaths, const Death& death) const {
    StartFailure failure = process_facts(death.process, death.at);
    failure.error = death.error;
    failure.failed_call = fatal_call_of(recording_, deaths, death);
    if (death.signal_sender) {
      failure.signal_sender = death.signal_sender == death.process
                                  ? "itself"
                                  : process_name(recording_, ranks_, *death.signal_sender);
    }
    // A program without the tracer could have sent it unseen.
    const bool all_traced =
        recording_.untraceable.empty() && recording_.blind_spots.empty() && recording_.signals_seen;
    if (includes(std::array{SIGTERM, SIGHUP}, failure.signal) && !death.signal_sender && !death.raised() &&
        all_traced) {
      add_outside_signal(death.process, failure.signal.value(), failure);
    } else {
      add_activity(death.process, Reach::process, failure);
    }
    add_others(deaths, death, failure);
    return failure;
  }

  const Recording& recording_;
  const Ranks& ranks_;
  const Snapshots& snapshots_;
  const CriticalPath& paths_;
  const Slicer& slicer_;
};

}  // namespace

std::optional<StartFailure> failure_of(const Recording& recording, const Ranks& ranks,
                                       const Snapshots& snapshots, const CriticalPath& paths,
                                       const Slicer& slicer) {
  if (recording.attached || recording.processes.empty() || recording.succeeded()) {
    return std::nullopt;
  }
  return FailureAnalysis(recording, ranks, snapshots, paths, slicer).run();
}

}  // namespace gpuprobe::analyse

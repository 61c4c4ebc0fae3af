#include "gpuprobe/analyse/stalls.hpp"

#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::analyse {
namespace {

using cuda::Activity;

constexpr Millis stall_window = Seconds(1);

bool shows_wait_for_gpu(const NativeView& native) {
  const Frame* call = native.cuda_call;
  return call != nullptr && !native.in_jit && !call->function.starts_with("nccl") &&
         (contains(call->function, "Synchronize") || contains(call->function, "MemcpyDtoH"));
}

bool is_wait_for_gpu(const Call& call) { return call.kind == CallKind::wait; }

WaitedFor settled_state(const Moment& moment, StackViews& views) {
  if (moment.state == WaitedFor::stopped) {
    return moment.state;
  }
  if (moment.call != nullptr ? is_wait_for_gpu(*moment.call)
                             : shows_wait_for_gpu(views.native(*moment.sample))) {
    return WaitedFor::gpu;
  }
  return moment.state == WaitedFor::garbage_collector ? WaitedFor::nothing : moment.state;
}

/// What tells one place at which a path ends from another.
struct PathEnd {
  WaitedFor state = WaitedFor::nothing;
  std::size_t process = 0;
  const Loop* loop = nullptr;
  const Frame* own = nullptr;
  const Frame* step = nullptr;
  StackId native = no_stack;

  auto operator<=>(const PathEnd&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

PathEnd end_of_path(const Timeline& timeline, const Path& path, Millis time) {
  const Step& last = path.steps.back();
  const Moment& moment = *last.moment;
  PathEnd end{settled_state(moment, timeline.views), last.process, moment.loop};
  if (end.state == WaitedFor::nothing) {
    return {};
  }
  const Execution* execution = timeline.recording.processes[last.process].execution_at(time);
  if (path.steps.size() > 1 && execution != nullptr && base_name(execution->program) == "sleep") {
    // A shell pauses in a new process each time.
    return {end.state, path.steps[path.steps.size() - 2].process};
  }
  const PythonView& python = timeline.views.python(moment.sample->python);
  if (end.state == WaitedFor::ranks || end.state == WaitedFor::spin) {
    return {end.state, end.process, nullptr, python.own, python.activity_frame};
  }
  if (moment.loop == nullptr) {
    end.own = python.own;
    end.step = python.innermost;
    const bool blocks_in_native_code = moment.sample->python == no_stack && end.state != WaitedFor::gpu;
    end.native = blocks_in_native_code ? moment.sample->native : no_stack;
  }
  return end;
}

bool is_dialling(const Recording& recording, int pid, const std::string& peer) {
  return any_where(recording.network.states, [&](const SocketState& state) {
    return includes(state.dials, Dial{pid, peer});
  });
}

/// A read, a collective or a wait for the GPU ends when it gets what it waits for. If the thread has woken
/// and is there again, it has moved on. Other waits wake to poll.
Millis start_of_single_wait(const Timeline& timeline, const LastWait& wait, Millis end) {
  constexpr Millis between_stray_wakes = Seconds(5);
  const Moment& moment = wait.moment();
  const Wait& seen = timeline.recording.wait_of(*moment.sample);
  if (moment.call != nullptr) {
    return moment.call->start;
  }
  const int pid = timeline.recording.processes[wait.process()].pid;
  const bool awaits_answer =
      wait.state == WaitedFor::peer && !seen.event_loop && !is_dialling(timeline.recording, pid, seen.object);
  const bool awaits_collective =
      wait.state == WaitedFor::ranks && seen.kind == WaitedFor::thread &&
      !timeline.recording.processes[wait.process()].job.value_or(JobFacts()).launcher;
  if (moment.loop != nullptr || !(is_storage(wait.state) || awaits_answer || awaits_collective)) {
    return {};
  }
  const bool wakes_often = moment.sample->sleeps > 3 + (end - moment.sample->at) / between_stray_wakes;
  return wakes_often ? end : moment.sample->at;
}

/// Finds the last second in which one thread worked.
class WorkFinder {
 public:
  WorkFinder(const Timeline& timeline, std::size_t process, const Thread& thread)
      : timeline_(timeline),
        position_(process),
        process_(timeline.recording.processes[process]),
        thread_(thread) {}

  /// Looks no further back than `floor`, and returns that if it finds none.
  [[nodiscard]] Millis last_work(Millis floor, Millis end) const {
    // On a busy machine, a thread that always wants a core gets little of one.
    constexpr Millis least_cpu(100);
    constexpr Millis least_cpu_if_starved(10);
    for (Millis to = std::min(end, process_.end); to > std::max(floor, process_.start); to -= stall_window) {
      const Use use = use_in({to - stall_window, to});
      if (use.cpu >= least_cpu || (use.cpu >= least_cpu_if_starved && use.running >= 0.9 * stall_window)) {
        return std::max(floor, use.last);
      }
    }
    return floor;
  }

 private:
  struct Use {
    Millis cpu{};
    Millis running{};
    Millis last{};
  };

  [[nodiscard]] Use use_in(const Interval& time) const {
    const std::vector<ThreadSample>& samples = thread_.samples;
    auto sample = std::partition_point(samples.begin(), samples.end(),
                                       [&](const ThreadSample& one) { return one.at <= time.start; });
    Use use{.last = time.start};
    for (sample -= sample != samples.begin() ? 1 : 0; sample != samples.end() && sample->at < time.end;
         ++sample) {
      const Millis sample_end = sample + 1 != samples.end() ? (sample + 1)->at : timeline_.recording.wall;
      const Millis overlap = std::min(sample_end, time.end) - std::max(sample->at, time.start);
      if (overlap <= Millis{} || sample->cpu <= Millis{} || is_waiting(*sample)) {
        continue;
      }
      const double busy = sample->cpu / (sample_end - sample->at);
      use.cpu += busy * overlap;
      use.running += sample->state == ThreadState::running ? overlap : Millis{};
      if (sample->state == ThreadState::running || busy > 0.1) {
        use.last = std::min(sample_end, time.end);
      }
    }
    return use;
  }

  [[nodiscard]] bool is_waiting(const ThreadSample& sample) const {
    if (timeline_.recording.wait_of(sample).kind == WaitedFor::sleep) {
      return true;
    }
    const Snapshot* snapshot = timeline_.snapshots.at(position_, sample.at);
    if (thread_.tid == process_.pid && snapshot != nullptr && snapshot->main != nullptr) {
      const Moment& main = *snapshot->main;
      const WaitedFor state = settled_state(main, timeline_.views);
      const bool works_in_driver = main.call != nullptr && !is_wait_for_gpu(*main.call);
      const bool retries = main.loop != nullptr && state != WaitedFor::nothing;
      return retries || state == WaitedFor::ranks || state == WaitedFor::spin ||
             (state == WaitedFor::gpu && !works_in_driver);
    }
    const NativeView native = timeline_.views.native(sample);
    // NCCL's proxy thread spins while a collective is under way, and has no name where perf is not allowed.
    const bool may_be_proxy =
        process_.job && process_.job->has_nccl && sample.native == no_stack && sample.python == no_stack;
    return may_be_proxy || native.yields || shows_wait_for_gpu(native) ||
           native.is(Activity::setting_up_nccl) || native.is(Activity::waiting_for_ranks) ||
           timeline_.views.python(sample.python).is(Activity::waiting_for_ranks);
  }

  const Timeline& timeline_;
  std::size_t position_;
  const Process& process_;
  const Thread& thread_;
};

}  // namespace

const ThreadSample* sample_at(const Thread& thread, Millis time) {
  const auto after = std::partition_point(thread.samples.begin(), thread.samples.end(),
                                          [&](const ThreadSample& one) { return one.at <= time; });
  const bool exists = after != thread.samples.begin() && std::prev(after)->state != ThreadState::ended;
  return exists ? &*std::prev(after) : nullptr;
}

std::optional<LastWait> last_wait_of(const Timeline& timeline, std::size_t process, Reach reach, Millis end) {
  constexpr int looks = 20;
  std::map<PathEnd, std::pair<int, LastWait>> seen;
  for (int look = 0; look < looks; ++look) {
    const Millis time = end - Millis(1) - stall_window * look / looks;
    if (Path path = timeline.paths.from(process, time, reach); !path.steps.empty()) {
      const PathEnd place = end_of_path(timeline, path, time);
      ++seen.try_emplace(place, 0, LastWait{std::move(path), time, time, place.state}).first->second.first;
    }
  }
  const auto commonest = std::max_element(seen.begin(), seen.end(), [](const auto& a, const auto& b) {
    return std::pair(a.second.first, a.second.second.seen) < std::pair(b.second.first, b.second.second.seen);
  });
  if (commonest == seen.end()) {
    return std::nullopt;
  }
  LastWait wait = commonest->second.second;
  // The steps grow with the distance, which bounds their number.
  const auto step = [&] { return std::max(stall_window / looks, (end - wait.since) / 100); };
  for (Millis time = wait.seen - step(); time >= Millis{} && wait.since - time <= stall_window + 2 * step();
       time -= step()) {
    const Path path = timeline.paths.from(process, time, reach);
    if (!path.steps.empty() && end_of_path(timeline, path, time) == commonest->first) {
      wait.since = time;
    }
  }
  wait.since = std::min(end, std::max(wait.since, start_of_single_wait(timeline, wait, end)));
  return wait;
}

Millis last_progress(const Timeline& timeline, Millis end) {
  const Recording& recording = timeline.recording;
  Millis last{};
  for (const Call& call : recording.calls) {
    last = call.end && *call.end <= end && call.result == 0 ? std::max(last, *call.end) : last;
  }
  for (const Process& process : recording.processes) {
    for (const std::vector<Interval>* intervals : {&process.launching, &process.moving_data}) {
      for (const Interval& interval : *intervals) {
        // Data is counted over a second, and ending a process moves some.
        const bool spans_end = interval.end > end && end - interval.start <= 2 * stall_window;
        last = interval.start < end && !spans_end ? std::max(last, std::min(interval.end, end)) : last;
      }
    }
  }
  for (std::size_t at = recording.processes.size(); at-- > 0;) {
    for (const Thread& thread : recording.processes[at].threads) {
      last = WorkFinder(timeline, at, thread).last_work(last, end);
    }
  }
  return last;
}

}  // namespace gpuprobe::analyse

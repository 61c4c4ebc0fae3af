#include "gpuprobe/analyse/moments.hpp"

#include <set>

#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::analyse {
namespace {

using Activity = cuda::FrameMeaning::Activity;

/// Shorter calls are left to the samples, which meet them in proportion to their time.
constexpr Millis shortest_exact_call(2);

/// Something that changes what one thread is doing.
struct ThreadChange {
  Millis at{};
  std::size_t thread = 0;
  const ThreadSample* sample = nullptr;
  const Call* call = nullptr;
  const PolledPath* polled = nullptr;
  bool begins = true;
};

struct ThreadNow {
  const ThreadSample* sample = nullptr;
  std::vector<const Call*> calls;
  const PolledPath* polled = nullptr;
  Urgency urgency = Urgency::idle;

  [[nodiscard]] bool exists() const { return sample != nullptr && sample->state != ThreadState::ended; }

  void apply(const ThreadChange& change) {
    if (change.sample != nullptr) {
      sample = change.sample;
    } else if (change.call != nullptr && change.begins) {
      calls.push_back(change.call);
    } else if (change.call != nullptr) {
      std::erase(calls, change.call);
    } else if (change.begins || polled == change.polled) {
      polled = change.begins ? change.polled : nullptr;
    }
  }
};

std::vector<ThreadChange> changes_of(const Recording& recording, const Process& process,
                                     const std::vector<const Call*>& calls) {
  std::vector<ThreadChange> changes;
  std::map<int, std::size_t> threads;
  for (std::size_t at = 0; at < process.threads.size(); ++at) {
    threads[process.threads[at].tid] = at;
    for (const ThreadSample& sample : process.threads[at].samples) {
      changes.push_back({sample.at, at, &sample});
    }
  }
  for (const Call* call : calls) {
    if (threads.contains(call->tid)) {
      changes.push_back({.at = call->start, .thread = threads[call->tid], .call = call});
      changes.push_back(
          {.at = end_of_call(recording, *call), .thread = threads[call->tid], .call = call, .begins = false});
    }
  }
  for (const PolledPath& polled : recording.polled_paths) {
    // Imports ask for the same directories over and over, but only for a moment.
    constexpr Millis shortest_polling(100);
    if (polled.pid == process.pid && threads.contains(polled.tid) &&
        polled.end - polled.start >= shortest_polling) {
      // A loop is noticed from its second round, and sleeps once more after its last.
      const Millis round =
          (polled.end - polled.start) / static_cast<double>(std::max<std::uint64_t>(polled.rounds, 3) - 2);
      changes.push_back({.at = polled.start - round, .thread = threads[polled.tid], .polled = &polled});
      changes.push_back(
          {.at = polled.end + round, .thread = threads[polled.tid], .polled = &polled, .begins = false});
    }
  }
  std::stable_sort(changes.begin(), changes.end(),
                   [](const ThreadChange& a, const ThreadChange& b) { return a.at < b.at; });
  return changes;
}

Urgency urgency_of(const Recording& recording, const Process& process, const ThreadNow& thread,
                   StackViews& views) {
  const PythonView& python = views.python(thread.sample->python);
  const NativeView native = views.native(*thread.sample);
  if (python.is(Activity::waiting_for_ranks) || native.is(Activity::waiting_for_ranks) ||
      native.is(Activity::setting_up_nccl)) {
    return Urgency::among_ranks;
  }
  if (thread.sample->state == ThreadState::running || !thread.calls.empty()) {
    return Urgency::working;
  }
  if (interposer_in(process, native) != nullptr) {
    return Urgency::blocked;
  }
  switch (wait_of(recording, *thread.sample).kind) {
    case WaitKind::file:
    case WaitKind::page_fault:
      return Urgency::working;
    case WaitKind::network:
    case WaitKind::name_lookup:
    case WaitKind::file_lock:
    case WaitKind::stopped:
      return Urgency::blocked;
    case WaitKind::sleep:
      return Urgency::asleep;
    default:
      return Urgency::idle;
  }
}

/// The main thread speaks for the process, unless it only waits while another does more.
Moment choose_thread(const Process& process, const std::vector<ThreadNow>& threads,
                     const std::set<std::size_t>& active, Millis time) {
  const ThreadNow& main = threads.front();
  std::size_t chosen = 0;
  Urgency urgency = main.exists() ? main.urgency : Urgency::idle;
  const bool main_decides = main.exists() && (urgency >= Urgency::blocked || urgency == Urgency::among_ranks);
  for (auto other = active.begin(); !main_decides && other != active.end(); ++other) {
    const ThreadNow& thread = threads[*other];
    const Urgency own = thread.urgency == Urgency::working ? Urgency::working : Urgency::background_wait;
    // Native helper threads sleep in loops all their life.
    const bool telling = thread.urgency == Urgency::working || thread.urgency == Urgency::blocked ||
                         thread.sample->python != no_stack;
    const bool more_telling = own == urgency && chosen != 0 && thread.sample->python != no_stack &&
                              threads[chosen].sample->python == no_stack;
    if (telling && (own > urgency || more_telling)) {
      chosen = *other;
      urgency = own;
    }
  }
  const ThreadNow& thread = threads[chosen];
  if (!thread.exists()) {
    return {.start = time};
  }
  return {.start = time,
          .urgency = urgency,
          .tid = process.threads[chosen].tid,
          .sample = thread.sample,
          .call = thread.calls.empty() ? nullptr : thread.calls.back(),
          .polled = thread.polled,
          .main_python = main.exists() ? main.sample->python : no_stack};
}

std::vector<Moment> moments_of(const Recording& recording, const Process& process,
                               const std::vector<const Call*>& calls, StackViews& views) {
  const std::vector<ThreadChange> changes = changes_of(recording, process, calls);
  std::vector<ThreadNow> threads(process.threads.size());
  std::set<std::size_t> active;
  std::vector<Moment> moments;
  for (std::size_t at = 0; at < changes.size(); ++at) {
    const ThreadChange& change = changes[at];
    ThreadNow& thread = threads[change.thread];
    thread.apply(change);
    thread.urgency = thread.exists() ? urgency_of(recording, process, thread, views) : Urgency::idle;
    if (change.thread != 0 && thread.urgency != Urgency::idle) {
      active.insert(change.thread);
    } else {
      active.erase(change.thread);
    }
    if (at + 1 == changes.size() || changes[at + 1].at > change.at) {
      moments.push_back(choose_thread(process, threads, active, change.at));
    }
  }
  return moments;
}

}  // namespace

const TracedProgram& program_of(const Recording& recording, const Call& call) {
  return recording.programs[static_cast<std::size_t>(call.program)];
}

Millis end_of_program(const Recording& recording, const TracedProgram& program) {
  const auto is_its_process = [&](const Process& one) {
    return one.pid == program.pid && one.end >= program.start;
  };
  const Process* process = program.end ? nullptr : first_where(recording.processes, is_its_process);
  const Millis end = process != nullptr ? process->end : program.end.value_or(program.start);
  return std::max(std::min(end, recording.wall), program.start);
}

Millis end_of_call(const Recording& recording, const Call& call) {
  return std::max(call.end ? *call.end : end_of_program(recording, program_of(recording, call)), call.start);
}

const Wait& wait_of(const Recording& recording, const ThreadSample& sample) {
  static const Wait unknown;
  return sample.wait != no_entry ? recording.waits[static_cast<std::size_t>(sample.wait)] : unknown;
}

const Frame* interposer_in(const Process& process, const NativeView& native) {
  // Sanitizers and allocators are preloaded too, and lie under waits that they do not cause.
  const Frame* call = native.innermost_cuda_call;
  const bool stands_in = call != nullptr && includes(process.preloaded, call->file);
  return stands_in && native.working->file == call->file ? call : nullptr;
}

ProcessMoments::ProcessMoments(const Recording& recording, StackViews& views) {
  std::map<int, std::vector<const Call*>> calls;
  for (const Call& call : recording.calls) {
    if (end_of_call(recording, call) - call.start >= shortest_exact_call) {
      calls[program_of(recording, call).pid].push_back(&call);
    }
  }
  for (const Process& process : recording.processes) {
    moments_.push_back(moments_of(recording, process, calls[process.pid], views));
  }
}

const Moment* ProcessMoments::at(std::size_t process, Millis time) const {
  const std::vector<Moment>& moments = moments_[process];
  const auto after = std::partition_point(moments.begin(), moments.end(),
                                          [&](const Moment& one) { return one.start <= time; });
  return after == moments.begin() || std::prev(after)->sample == nullptr ? nullptr : &*std::prev(after);
}

}  // namespace gpuprobe::analyse

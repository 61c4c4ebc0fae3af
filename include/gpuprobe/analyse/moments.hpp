// Chooses, for each process and each moment, the thread that matters.
#pragma once

#include "gpuprobe/analyse/stacks.hpp"

namespace gpuprobe::analyse {

/// How strongly what a thread does suggests that it holds the start up.
enum class Urgency {
  /// It waits for something else within the command, or for a client.
  idle,
  /// A thread beside the main one waits for the outside world, as many do all their life.
  background_wait,
  among_ranks,
  asleep,
  /// It waits for the outside world.
  blocked,
  working,
};

/// What speaks for a process from `start` until its next moment.
struct Moment {
  Millis start{};
  Urgency urgency = Urgency::idle;
  int tid = 0;
  /// Null once the process has ended.
  const ThreadSample* sample = nullptr;
  /// The innermost traced call that the thread is in, of those that are long enough to count one by one.
  const Call* call = nullptr;
  /// The path that the thread keeps asking for.
  const PolledPath* polled = nullptr;
  StackId main_python = no_stack;

  /// A thread without Python frames is taken to work for the main thread.
  [[nodiscard]] StackId python() const { return sample->python != no_stack ? sample->python : main_python; }
};

/// The processes of a recording over time.
class ProcessMoments {
 public:
  ProcessMoments(const Recording& recording, StackViews& views);

  [[nodiscard]] const std::vector<Moment>& of(std::size_t process) const { return moments_[process]; }
  /// Null before the process began and after it ended.
  [[nodiscard]] const Moment* at(std::size_t process, Millis time) const;

 private:
  std::vector<std::vector<Moment>> moments_;
};

/// When a call returned; one that never did lasted as long as its program.
Millis end_of_call(const Recording& recording, const Call& call);
Millis end_of_program(const Recording& recording, const TracedProgram& program);
const TracedProgram& program_of(const Recording& recording, const Call& call);
/// An unknown wait for a thread that is running.
const Wait& wait_of(const Recording& recording, const ThreadSample& sample);
/// The preloaded library that stands in for a CUDA function and has not called the driver yet, or null.
const Frame* interposer_in(const Process& process, const NativeView& native);

/// Calls `visit` with each sample of a thread that has not ended, and the time at which the sample ends.
template <class Visit>
void for_each_sample(const Thread& thread, Millis wall, Visit visit) {
  for (std::size_t at = 0; at < thread.samples.size(); ++at) {
    const ThreadSample& sample = thread.samples[at];
    const Millis end = std::min(at + 1 < thread.samples.size() ? thread.samples[at + 1].at : wall, wall);
    if (sample.state != ThreadState::ended && sample.at < end) {
      visit(sample, end);
    }
  }
}

}  // namespace gpuprobe::analyse

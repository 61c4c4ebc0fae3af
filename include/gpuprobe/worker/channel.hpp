#pragma once

#include <string>

#include "gpuprobe/worker/protocol.hpp"

// A worker's side of the conversation with its parent.
namespace gpuprobe::worker {

/// Ends a task. The parent adds the GPU and the phase.
struct TaskFailed : std::exception {
  explicit TaskFailed(report::Failure what) : failure(std::move(what)) {}
  report::Failure failure;
};

/// This driver or GPU cannot do what a phase needs.
struct Unavailable : std::exception {
  explicit Unavailable(std::string why) : reason(std::move(why)) {}
  std::string reason;
};

/// Exits the process if the parent has gone.
void send_event(const Event& event);
/// Nothing once the parent has no more to ask.
std::optional<Request> receive_request();

/// Tells the parent what is running, which also restarts its deadline.
inline void begin_phase(report::Phase phase) { send_event({.kind = Event::Kind::begin, .phase = phase}); }
inline void end_phase(report::Phase phase, Millis time) {
  send_event({.kind = Event::Kind::end, .phase = phase, .time = time});
}
inline void skip_phase(report::Phase phase, const std::string& reason) {
  send_event({.kind = Event::Kind::skip, .phase = phase, .text = reason});
}

template <class Work>
Millis time_of(Work&& work) {
  const Stopwatch stopwatch;
  std::forward<Work>(work)();
  return stopwatch.elapsed();
}

template <class Work>
Millis timed_phase(report::Phase phase, Work&& work) {
  begin_phase(phase);
  const Millis time = time_of(std::forward<Work>(work));
  end_phase(phase, time);
  return time;
}

/// Runs `work`; if something that it needs is unavailable, `phases` that have no time yet are skipped.
template <class Work>
void if_available(std::initializer_list<report::Phase> phases, Work&& work) {
  try {
    std::forward<Work>(work)();
  } catch (const Unavailable& missing) {
    for (const report::Phase phase : phases) {
      skip_phase(phase, missing.reason);
    }
  }
}

}  // namespace gpuprobe::worker

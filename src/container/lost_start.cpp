#include "gpuprobe/container/lost_start.hpp"

#include <csignal>

#include "gpuprobe/util/process.hpp"

namespace gpuprobe::container {
namespace {

using recording::Recording;

void note_signal(int signal, Recording& recording) {
  recording.ending = report::Ending::killed;
  recording.signal = signal;
  recording.exit_status = status_of_signal(signal);
}

/// Nothing is known of the threads after the early recording, though their processes lived on.
void extend_unseen(Millis wall, Recording& recording) {
  for (recording::Process& process : recording.processes) {
    if (process.end < recording.wall) {
      continue;
    }
    process.end = wall;
    for (recording::Thread& thread : process.threads) {
      thread.samples.push_back({.at = recording.wall, .state = recording::ThreadState::ended});
    }
  }
  recording.wall = wall;
}

Recording unseen_start(const Loss& loss) {
  const Millis began = std::min(loss.container.program_start(), loss.wall);
  Recording recording{.wall = began, .ready_when = loss.until.when, .ready_condition = loss.until.condition};
  recording.container = loss.container;
  recording.processes.push_back({.pid = 1, .start = began, .end = began});
  return recording;
}

report::OomKill oom_kill_of(const Loss& loss, const std::optional<report::Threat>& threat) {
  report::OomKill kill{.after = loss.container.program_start(), .at = loss.wall, .count = 1};
  kill.before = {.cgroup = "the engine's record of the container",
                 .machine_bytes = loss.machine_memory,
                 .machine_available_bytes = loss.machine_memory};
  if (threat && threat->memory) {
    kill.after = threat->at;
    kill.before = *threat->memory;
  } else if (loss.state.memory_limit != 0) {
    kill.before.limit_bytes = loss.state.memory_limit;
  }
  kill.limit_reached = kill.before.limit_bytes && *kill.before.limit_bytes < loss.machine_memory;
  return kill;
}

}  // namespace

Recording unborn_start(const record::Until& until, Millis pull, Millis wall, int interruption) {
  Recording recording{.wall = wall,
                      .ending = report::Ending::until,
                      .interrupted = interruption != 0,
                      .ready_when = until.when,
                      .ready_condition = until.condition};
  recording.container = {.pull = pull, .creation = wall - pull};
  if (interruption != 0) {
    note_signal(interruption, recording);
  }
  if (!until.has_condition()) {
    recording.ready = wall;
  }
  recording.blind_spots = {"The engine had not started the container's program yet."};
  return recording;
}

Recording killed_start(Loss loss) {
  Recording recording = loss.early ? std::move(*loss.early) : unseen_start(loss);
  loss.wall = std::max(loss.wall, recording.wall);
  recording.blind_spots.push_back(fmt::format(
      "gpuprobe was killed together with the container, so nothing is known of the time after {}.",
      format_duration(recording.wall)));
  extend_unseen(loss.wall, recording);
  note_signal(SIGKILL, recording);
  note_exit_of_command(recording);
  if (!loss.until.has_condition()) {
    recording.ready = loss.wall;
  }
  const auto threat = std::exchange(recording.resources.threat, std::nullopt);
  if (loss.state.oom_killed) {
    recording.resources.oom_kills.push_back(oom_kill_of(loss, threat));
  } else if (threat && !threat->memory) {
    recording.stop_request = {.signal = SIGTERM, .at = threat->at};
  } else if (threat) {
    recording.blind_spots.push_back(
        fmt::format("The engine has no record of an OOM kill, but {}.", report::threat_text(*threat)));
  }
  return recording;
}

}  // namespace gpuprobe::container

#include "gpuprobe/record/ending_reader.hpp"

#include "gpuprobe/record/exits.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::record {
namespace {

/// The process that had that number then. The sampler sees a process a little after it begins and ends.
Process* process_at(Recording& recording, int pid, Millis time) {
  constexpr Millis sampling_lag = Seconds(1);
  Process* found = nullptr;
  for (Process& process : recording.processes) {
    if (process.pid == pid && (found == nullptr || process.start <= time) &&
        process.start <= time + sampling_lag) {
      found = &process;
    }
  }
  return found;
}

/// One that ended before any sample, as its last program shows it. Nothing if it was not traced.
std::optional<Process> unseen_process(const Recording& recording, int pid, Millis end) {
  std::optional<Process> process;
  for (const TracedProgram& program : recording.programs) {
    if (program.pid == pid && program.start <= end) {
      const Execution execution{.program = program.path,
                                .start = program.start,
                                .end = end,
                                .forked = program.forked_from != no_entry};
      process = {.pid = pid, .start = program.start, .end = end, .executions = {execution}};
    }
  }
  return process;
}

void add_child_exit(const LogEntry& entry, Recording& recording) {
  const Process* parent = process_at(recording, entry.pid, entry.start);
  if (parent == nullptr) {
    return;
  }
  const auto position = static_cast<int>(parent - recording.processes.data());
  const Exit exit = exit_from(static_cast<int>(entry.values[1]));
  Process* child = nullptr;
  for (Process& process : recording.processes) {
    const bool has_number = std::cmp_equal(process.inner_pid.value_or(process.pid), entry.values[0]);
    // A child counts as the command's if the sampler missed its parent.
    const bool is_its_child = process.parent == position || (process.parent == 0 && !process.inner_pid);
    if (has_number && is_its_child && process.start <= entry.start) {
      child = &process;
    }
  }
  if (child != nullptr) {
    child->exit = child->exit.value_or(exit);
    // The sampler sees an end up to a tick late, which could put a failure after the parent's next step.
    child->end = exit.failed() ? std::min(child->end, entry.start) : child->end;
  } else if (exit.failed() && !parent->inner_pid) {
    if (auto unseen = unseen_process(recording, static_cast<int>(entry.values[0]), entry.start)) {
      unseen->parent = position;
      unseen->place = parent->place;
      unseen->exit = exit;
      recording.processes.push_back(std::move(*unseen));
    }
  }
}

std::string text_in_ring(const LogEntry& entry) {
  const std::uint64_t written = entry.values[inject::error_bytes];
  if (written <= entry.text.size()) {
    return std::string(entry.text.substr(0, written));
  }
  const std::size_t oldest = written % entry.text.size();
  return std::string(entry.text.substr(oldest)) + std::string(entry.text.substr(0, oldest));
}

std::optional<Millis> first_sample_read_after(const Process& process, Millis time) {
  if (process.threads.empty()) {
    return std::nullopt;
  }
  const ThreadSample* first = first_where(
      process.threads.front().samples, [&](const ThreadSample& sample) { return sample.last_read > time; });
  return first != nullptr ? std::optional(first->at) : std::nullopt;
}

void add_last_words(const LogEntry& entry, Recording& recording) {
  Process* process = entry.text.empty() ? nullptr : process_at(recording, entry.pid, entry.start);
  const std::string text = process != nullptr ? text_in_ring(entry) : "";
  const auto error = report::parse_last_error(text);
  if (!error) {
    return;
  }
  LastWords words{.error = *error, .written = std::min(entry.end.value_or(entry.start), recording.wall)};
  words.next_sample = first_sample_read_after(*process, words.written);
  if (error->exception) {
    words.last_line = report::parse_last_error(split(text, "\r\n").back());
  }
  if (const std::uint64_t delay = entry.values[inject::traceback_delay]; delay != 0 && error->place) {
    words.raised = std::min<Millis>(entry.start + std::chrono::nanoseconds(delay), words.written);
  }
  process->last_words = std::move(words);
}

}  // namespace

void read_endings(const SharedLog& log, Recording& recording) {
  recording.signals_seen = true;
  if (recording.processes.empty() && !recording.programs.empty()) {
    recording.processes.push_back(
        unseen_process(recording, recording.programs.front().pid, recording.wall).value());
  }
  std::vector<LogEntry> exits;
  std::vector<LogEntry> outputs;
  for (std::size_t index = 0; index < log.size(); ++index) {
    const LogEntry entry = log.at(index);
    if (entry.start > recording.wall) {
      continue;
    }
    if (entry.note == inject::Note::child_exit) {
      exits.push_back(entry);
    } else if (entry.note == inject::Note::error_output) {
      outputs.push_back(entry);
    } else if (entry.note == inject::Note::signal) {
      recording.signals.push_back(
          {entry.pid, static_cast<int>(entry.values[0]), static_cast<int>(entry.values[1]), entry.start});
    }
  }
  // The last first, so that an unseen parent is added before its child.
  for (auto entry = exits.rbegin(); entry != exits.rend(); ++entry) {
    add_child_exit(*entry, recording);
  }
  for (const LogEntry& entry : outputs) {
    add_last_words(entry, recording);
  }
}

void drop_needless_words(Recording& recording) {
  for (Process& process : recording.processes) {
    if (recording.succeeded() || (process.exit && !process.exit->failed())) {
      process.last_words.reset();
    }
  }
}

}  // namespace gpuprobe::record

#include "gpuprobe/trace/recording.hpp"

#include <sys/stat.h>

#include <csignal>

#include "gpuprobe/trace/callers.hpp"
#include "gpuprobe/trace/loader_limits.hpp"
#include "gpuprobe/trace/signal_relay.hpp"
#include "gpuprobe/util/terminal.hpp"

namespace gpuprobe::trace {
namespace {

constexpr Millis poll_period(25);
/// A program that never waits for its first kernel is given this long to do so.
constexpr Millis wait_after_launch = Seconds(2);

std::string why_untraced(const std::string& program) {
  struct stat status {};
  const auto elf = binary::ElfFile::open(program);
  const auto loader = elf ? elf->interpreter() : std::nullopt;
  if (elf && !loader) {
    return "it is statically linked";
  }
  if (loader && contains(*loader, "musl")) {
    return "it uses musl, which has no audit interface";
  }
  if (::stat(program.c_str(), &status) == 0 && (status.st_mode & (S_ISUID | S_ISGID)) != 0) {
    return "it is setuid or setgid";
  }
  return "it was started without LD_AUDIT, or as another user";
}

std::string describe_call(const TraceEvent& call) {
  return call.is(tracer::Role::jit) ? "PTX JIT" : call.function();
}

}  // namespace

Recording::Recording(const Strings& command, EnvironmentChanges environment, const Until& until,
                     bool sampling, TempDir& scratch) {
  try {
    EnvironmentChanges settings = settings_for_auditing();
    environment.merge(log_.emplace(scratch, sampling).environment());
    environment.merge(settings);
  } catch (const Error& error) {
    outline_.blind_spots.emplace_back(error.what());
  }
  programs_.emplace(tracer_path());
  std::optional<OutputWatch> output;
  if (until.pattern) {
    output.emplace(*until.pattern);
  }
  since_start_ = {};
  if (log_) {
    log_->start_clock();
  }
  Process process({.arguments = command,
                   .environment = environment,
                   .descriptors = output ? output->descriptors() : std::map<int, int>(),
                   .helper = false});
  poll_.emplace(process.pid());
  follow(process, until, output ? &*output : nullptr);
  note_blind_spots(find_program(command.front()).value_or(command.front()));
}

void Recording::read_new_events() {
  std::vector<std::size_t> indexes = std::exchange(unwritten_, {});
  for (; log_ && events_read_ < log_->size(); ++events_read_) {
    indexes.push_back(events_read_);
  }
  for (const std::size_t index : indexes) {
    const TraceEvent event = log_->at(index);
    programs_->feed(event);
    if (event.note == tracer::Note::none) {
      unwritten_.push_back(index);
    } else if (event.note == tracer::Note::process) {
      poll_->watch(event.pid);
    } else if (const Program* program = programs_->current(event.pid);
               event.note == tracer::Note::withdrawal && program != nullptr) {
      withdrawn_from_.insert(program->path);
    } else if (event.note == tracer::Note::sample) {
      last_sample_ = index;
    } else if (event.hook != nullptr) {
      running_.push_back(index);
      first_launch_ = event.is(tracer::Role::launch) && !first_launch_ ? event.start : first_launch_;
    }
  }
  std::erase_if(running_, [&](std::size_t index) { return log_->at(index).end.has_value(); });
}

/// What the command is doing, and since when.
std::optional<std::pair<std::string, Millis>> Recording::activity() const {
  const Millis recent = now() - 20 * poll_period;
  const auto alive = [&](int pid) { return poll_->last_seen(pid) >= recent; };
  for (auto index = running_.rbegin(); index != running_.rend(); ++index) {
    if (const TraceEvent call = log_->at(*index);
        call.hook != nullptr && (alive(call.pid) || call.start >= recent)) {
      return std::pair(describe_call(call), call.is(tracer::Role::jit) ? Millis{} : call.start);
    }
  }
  // The last sample says nothing of what came after sampling ended, or after the command slept.
  if (const TraceEvent sample = last_sample_ ? log_->at(*last_sample_) : TraceEvent();
      sample.note == tracer::Note::sample && sample.start >= recent && !poll_->slept_since(sample.start) &&
      !log_->kernel_finished()) {
    const Program* program = programs_->current(sample.pid);
    if (const ObjectFile* object =
            program != nullptr ? working_object(program->unwind(sample.registers, sample.stack), *programs_)
                               : nullptr) {
      return std::pair((is_driver_object(*object) ? "work in " : "host work in ") + object->name(),
                       Seconds(2));
    }
  }
  return std::nullopt;
}

bool Recording::reached(const Until& until, const OutputWatch* output) const {
  const bool kernel = (log_ && log_->kernel_finished()) ||
                      (first_launch_ && now() > *first_launch_ + wait_after_launch && running_.empty());
  return (until.first_kernel && kernel) || (until.time && now() >= *until.time) ||
         (output != nullptr && output->matched());
}

void Recording::follow(Process& process, const Until& until, OutputWatch* output) {
  Progress progress;
  std::optional<ExitStatus> status;
  const auto wait = [&](Millis patience) {
    if (output != nullptr) {
      output->pump(Millis(2));
    }
    status = process.wait_for(output != nullptr ? Millis{} : patience);
  };
  for (Millis next_poll = poll_period; !status && !reached(until, output); wait(next_poll - now())) {
    SignalRelay::deliver_to(process.pid());
    if (now() < next_poll) {
      continue;
    }
    read_new_events();
    const bool starting = !log_ || !log_->kernel_finished();
    poll_->poll(now(), *programs_, starting);
    // Polls thin out in a long run, which bounds their number.
    next_poll = now() + std::clamp(now() / 400, poll_period, Millis(500));
    // Only a stall is shown, and never while the command waits, when it may be prompting.
    const auto doing = activity();
    doing&& now() > doing->second + Seconds(1)
        ? progress.show(
              fmt::format("gpuprobe: {}, {:.0f} s since the start ", doing->first, Seconds(now()).count()))
        : progress.clear();
  }
  outline_.wall = now();
  progress.clear();
  read_new_events();
  if ((status ? status->signal != 0 : !until.first_kernel) || SignalRelay::interrupted()) {
    const PollInterval last = poll_->intervals().empty() ? PollInterval() : poll_->intervals().back();
    const std::string waiting = last.waiter != nullptr ? "a wait in " + last.waiter->name() : "a wait";
    outline_.last_activity =
        activity().value_or(std::pair(last.blocked ? waiting : "work that was not traced", Millis{})).first;
  }
  poll_->poll(outline_.wall, *programs_, false);
  if (status) {
    outline_.ending = status->signal != 0 ? report::Ending::killed : report::Ending::exited;
    outline_.signal = status->signal != 0 ? std::optional(status->signal) : std::nullopt;
    outline_.exit_status = status->signal != 0 ? 128 + status->signal : status->code;
  } else {
    outline_.ending = report::Ending::until;
    poll_->signal_all(SIGTERM);
    for (const Stopwatch grace; !status && grace.elapsed() < Seconds(5);) {
      wait(poll_period);
    }
    poll_->signal_all(SIGKILL);
  }
  // A child that outlives the command could write for ever.
  for (const Stopwatch draining; output != nullptr && draining.elapsed() < Seconds(1) && output->pump({});) {
  }
}

void Recording::note_blind_spots(const std::string& program) {
  std::map<std::string, bool> untraced = poll_->untraced();
  if (log_ && log_->size() == 0 && untraced.empty()) {
    untraced[program] = false;
  }
  for (const auto& [path, uses_cuda] : untraced) {
    outline_.blind_spots.push_back(fmt::format("{} was not traced: {}.{}", path,
                                               log_ ? why_untraced(path) : "there was no tracer",
                                               uses_cuda ? " It did load libcuda." : ""));
  }
  for (const std::string& path : withdrawn_from_) {
    outline_.blind_spots.push_back(fmt::format(
        "{} and its children were not traced: its libraries need more static thread-local storage "
        "than glibc before 2.32 has under LD_AUDIT.",
        path));
  }
  if (log_ && log_->overflowed()) {
    outline_.blind_spots.emplace_back("The tracer ran out of room, so later calls are missing.");
  }
}

std::vector<TraceEvent> Recording::events() const {
  std::vector<TraceEvent> events;
  for (std::size_t index = 0; index < events_read_; ++index) {
    if (TraceEvent event = log_->at(index);
        event.note != tracer::Note::none && event.start <= outline_.wall) {
      event.end = event.end <= outline_.wall ? event.end : std::nullopt;
      events.push_back(event);
    }
  }
  return events;
}

}  // namespace gpuprobe::trace

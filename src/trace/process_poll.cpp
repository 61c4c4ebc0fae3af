#include "gpuprobe/trace/process_poll.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

#include "gpuprobe/trace/callers.hpp"
#include "gpuprobe/util/reader.hpp"

namespace gpuprobe::trace {
namespace {

struct ProcessStatus {
  char state;
  std::string major_faults;
  std::string started;
};

std::optional<ProcessStatus> status_of_process(int pid) {
  const std::string text = read_system_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  const Strings fields = split(std::string_view(text).substr(text.rfind(')') + 1), " ");
  constexpr std::size_t major_faults = 9;
  constexpr std::size_t start_time = 19;
  return fields.size() > start_time
             ? std::optional(ProcessStatus{fields[0].front(), fields[major_faults], fields[start_time]})
             : std::nullopt;
}

bool has_running_thread(int pid) {
  constexpr std::size_t most_threads = 64;
  Strings threads = list_directory(fmt::format("/proc/{}/task", pid));
  threads.resize(std::min(threads.size(), most_threads));
  return std::any_of(threads.begin(), threads.end(), [&](const std::string& thread) {
    const std::string text = read_system_file(fmt::format("/proc/{}/task/{}/stat", pid, thread)).value_or("");
    return std::string_view(text).substr(text.rfind(')') + 1).starts_with(" R");
  });
}

std::optional<Millis> cpu_time_of(int pid) {
  clockid_t clock{};
  timespec time{};
  if (::clock_getcpuclockid(pid, &clock) != 0 || ::clock_gettime(clock, &time) != 0) {
    return std::nullopt;
  }
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

/// The kernel shows a blocked thread's stack pointer and program counter to those who may debug it.
const ObjectFile* blocked_object(const Program& program, const Programs& programs) {
  const Strings words =
      split(read_system_file(fmt::format("/proc/{}/syscall", program.pid)).value_or(""), " ");
  if (words.size() < 3) {
    return nullptr;
  }
  const auto address = [](const std::string& word) {
    return parse_integer<std::uint64_t>(word.substr(std::min<std::size_t>(2, word.size())), 16).value_or(0);
  };
  tracer::Registers registers{address(words.back()), address(words[words.size() - 2]), 0, 0};
  const Fd memory(::open(fmt::format("/proc/{}/mem", program.pid).c_str(), O_RDONLY | O_CLOEXEC));
  std::string stack(4 * KiB, '\0');
  stack.resize(static_cast<std::size_t>(std::max<ssize_t>(
      ::pread(memory.get(), stack.data(), stack.size(), static_cast<off_t>(registers.sp)), 0)));
  // It does not show the frame pointer. The first saved pair of a link up the stack and a return address
  // gives that.
  constexpr std::size_t word = sizeof(std::uint64_t);
  for (std::size_t at = 0; at + 2 * word <= stack.size() && registers.fp == 0; at += word) {
    const auto caller = value_at<std::uint64_t>(stack, at) - (registers.sp + at) - 1 < 1 * MiB
                            ? program.locate(value_at<std::uint64_t>(stack, at + word))
                            : std::nullopt;
    registers.fp = caller && caller->object->rule_at(caller->address) ? registers.sp + at : 0;
  }
  return working_object(program.unwind(registers, stack), programs);
}

}  // namespace

void ProcessPoll::watch(int pid) {
  const auto known = watched_.find(pid);
  if (known == watched_.end() || known->second.gone) {
    if (const auto status = status_of_process(pid);
        status && (known == watched_.end() || status->started != known->second.started)) {
      watched_[pid] = {status->started};
      alive_.push_back(pid);
    }
  }
}

void ProcessPoll::check_traced(int pid) {
  const std::string maps = read_system_file(fmt::format("/proc/{}/maps", pid)).value_or("");
  std::error_code problem;
  const std::string program = fs::read_symlink(fmt::format("/proc/{}/exe", pid), problem);
  // A process in the middle of exec or exit has hardly any mappings.
  if (!problem && !contains(maps, tracer_name) && contains(maps, "[stack]") && contains(maps, program) &&
      cpu_time_of(pid) > Millis{}) {
    untraced_[program] |= contains(maps, "libcuda.so");
  }
}

void ProcessPoll::poll(Millis now, const Programs& programs, bool find_waiter) {
  PollInterval interval{.start = intervals_.empty() ? Millis{} : intervals_.back().end, .end = now};
  bool running = false;
  // By index, since children are added on the way.
  for (std::size_t at = 0; at < alive_.size(); ++at) {  // NOLINT(modernize-loop-convert)
    const int pid = alive_[at];
    Watched& process = watched_[pid];
    const auto status = status_of_process(pid);
    if (!status || status->started != process.started) {
      process.gone = true;
      continue;
    }
    const Millis cpu = cpu_time_of(pid).value_or(process.cpu);
    const Millis used = cpu - std::exchange(process.cpu, cpu);
    interval.cpu += used;
    if (status->state == 'Z') {
      continue;
    }
    process.last_seen = now;
    interval.paged =
        std::exchange(process.major_faults, status->major_faults) != status->major_faults || interval.paged;
    running =
        running || status->state == 'R' || ((used > Millis(1) || was_running_) && has_running_thread(pid));
    interval.blocked = !running;
    // The tracer reports in as a program starts, so only a process that it has not named needs a closer look.
    const Program* traced = programs.current(pid);
    std::error_code problem;
    const bool named =
        traced != nullptr && fs::read_symlink(fmt::format("/proc/{}/exe", pid), problem) == traced->path;
    process.polls = named ? 0 : process.polls + 1;
    if (process.polls % 16 == 3) {
      check_traced(pid);
    }
    for (const auto& child :
         split(read_system_file(fmt::format("/proc/{0}/task/{0}/children", pid)).value_or(""), " ")) {
      watch(parse_integer<int>(child).value_or(root_));
    }
  }
  std::erase_if(alive_, [&](int pid) { return watched_[pid].gone; });
  if (const Program* youngest = alive_.empty() ? nullptr : programs.current(alive_.back());
      youngest != nullptr && interval.blocked && find_waiter) {
    interval.waiter = blocked_object(*youngest, programs);
  }
  interval.runnable = std::exchange(was_running_, running) && running;
  intervals_.push_back(interval);
}

void ProcessPoll::signal_all(int number) const {
  for (const int pid : alive_) {
    if (const auto status = status_of_process(pid); status && status->started == watched_.at(pid).started) {
      ::kill(pid, number);
    }
  }
}

bool ProcessPoll::slept_since(Millis time) const {
  for (auto poll = intervals_.rbegin(); poll != intervals_.rend() && poll->start >= time; ++poll) {
    if (poll->blocked && poll->cpu < Millis(1)) {
      return true;
    }
  }
  return false;
}

std::optional<Millis> ProcessPoll::last_seen(int pid) const {
  const auto found = watched_.find(pid);
  return found != watched_.end() ? std::optional(found->second.last_seen) : std::nullopt;
}

}  // namespace gpuprobe::trace

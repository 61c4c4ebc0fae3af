// Kills by the kernel's OOM killer.
#include <csignal>

#include "gpuprobe/cuda/compilers.hpp"
#include "gpuprobe/diagnose/limit_rules.hpp"
#include "gpuprobe/util/process.hpp"

namespace gpuprobe::diagnose {
namespace {

bool is_compiler_process(const std::string& program) {
  return cuda::compiler_program(program) ||
         includes(std::array{"cc1", "cc1plus", "cicc", "cudafe++"}, program);
}

/// The compilers that ran at the kill. Drivers such as nvcc and gcc only wait, and hold next to nothing.
std::vector<MemoryUser> working_compilers(const MemoryUse& use) {
  std::vector<MemoryUser> compilers = use.processes;
  std::erase_if(compilers, [](const MemoryUser& user) { return !is_compiler_process(user.program); });
  const std::uint64_t largest = compilers.empty() ? 0 : compilers.front().bytes;
  std::erase_if(compilers, [&](const MemoryUser& user) { return user.bytes <= largest / 10; });
  return compilers;
}

std::uint64_t bytes_of_all(const std::vector<MemoryUser>& users) {
  std::uint64_t bytes = 0;
  for (const MemoryUser& user : users) {
    bytes += user.bytes;
  }
  return bytes;
}

void advise_fewer_jobs(const MemoryUse& use, Finding& finding) {
  const std::vector<MemoryUser> compilers = working_compilers(use);
  if (compilers.size() < 2 || bytes_of_all(compilers) < bytes_of_all(use.processes) / 3) {
    return;
  }
  finding.evidence.push_back(fmt::format("{} ran at once, with {} together.",
                                         counted(compilers.size(), "compiler"),
                                         format_bytes(bytes_of_all(compilers))));
  finding.remedy = finding.commands.empty() ? "Run fewer compilers at once:"
                                            : "Run fewer compilers at once, or raise the limit:";
  finding.commands.insert(finding.commands.begin(), fmt::format("export MAX_JOBS={}", compilers.size() / 2));
}

Strings memory_evidence(const OomKill& kill) {
  const MemoryUse& use = kill.before;
  Strings evidence;
  if (kill.limit_reached) {
    evidence.push_back(fmt::format("The limit is {}, in {}{}.", format_bytes(use.limit_bytes.value_or(0)),
                                   use.cgroup, use.ancestor ? ", above the command's own cgroup" : ""));
  } else {
    evidence.push_back(fmt::format("The machine has {}, and {} of it was available.",
                                   format_bytes(use.machine_bytes),
                                   format_bytes(use.machine_available_bytes)));
    evidence.push_back(use.limit_bytes ? fmt::format("The cgroup's limit of {} was not seen to be reached.",
                                                     format_bytes(*use.limit_bytes))
                                       : "No cgroup that gpuprobe can see has a memory limit.");
  }
  Strings users;
  for (const MemoryUser& user : use.processes) {
    users.push_back(fmt::format("{} (pid {}) had {}", user.program, user.pid, format_bytes(user.bytes)));
  }
  if (!users.empty()) {
    evidence.push_back(fmt::format("In the last sample, up to {} before, {}.",
                                   format_duration(kill.at - kill.after), listing(users, 3)));
  }
  return evidence;
}

/// Words that follow "was killed".
std::string kill_reason(const OomKill& kill, Platform platform) {
  if (!kill.limit_reached) {
    return kill.before.machine_is_full() ? "because the machine ran out of memory"
                                         : "by the kernel's OOM killer";
  }
  const char* owner = platform == Platform::slurm ? "the job's" : "the container's";
  return fmt::format("for exceeding {} memory limit of {}", platform == Platform::host ? "the" : owner,
                     format_bytes(kill.before.limit_bytes.value_or(0)));
}

bool followed_from_kill(const StartFailure& failure, const OomKill& kill) {
  constexpr Millis longest_exit = Seconds(30);
  const bool names_a_kill = failure.exit_status == status_of_signal(SIGKILL) ||
                            failure.is_about(ErrorTopic::child) || failure.shows(ErrorSign::killed);
  if (kill.victims.empty()) {
    const bool is_near = failure.at >= kill.after && failure.at <= kill.at + longest_exit;
    return is_near && !failure.signal_sender && !failure.is_about(ErrorTopic::child) && names_a_kill;
  }
  return any_where(kill.victims, [&](const OomVictim& victim) {
    return victim.pid == failure.pid || (names_a_kill && includes(victim.failed_ancestors, failure.pid));
  });
}

}  // namespace

const OomKill* fatal_oom_kill(const Start& start) {
  return first_where(start.limits.oom_kills, [&](const OomKill& kill) {
    return start.failure && followed_from_kill(*start.failure, kill);
  });
}

DeathCause oom_cause(const OomKill& kill, const Start& start) {
  std::string name = kill.victims.empty() ? "a process" : kill.victims.front().program;
  std::string pid = kill.victims.empty() ? "" : fmt::format(" (pid {})", kill.victims.front().pid);
  if (start.failure &&
      any_where(kill.victims, [&](const OomVictim& victim) { return victim.pid == start.failure->pid; })) {
    name = start.failure->name;
    pid = fmt::format(" (pid {})", start.failure->pid);
  }
  const std::string reason = kill_reason(kill, start.limits.platform);
  Finding finding =
      make_finding(Code::memory_limit, name,
                   fmt::format("{}{} was killed at {} {}", name, pid, format_duration(kill.at), reason),
                   memory_evidence(kill));
  if (kill.limit_reached) {
    advise_memory(start.limits.platform, kill.before, finding);
  } else if (kill.before.machine_is_full()) {
    finding.remedy = "Use less memory, run fewer other programs, or use a machine with more memory.";
  } else {
    finding.remedy =
        "The kernel log (`dmesg`) says what ran out: the machine, or a limit above the container, such as a "
        "pod's. Raise that, or use less memory.";
  }
  advise_fewer_jobs(kill.before, finding);
  return {std::move(finding), fmt::format("{} was killed {}", name, reason)};
}

}  // namespace gpuprobe::diagnose

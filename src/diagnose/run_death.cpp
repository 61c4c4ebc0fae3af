// Says why a start failed: its first death, and the cause behind that.
#include <csignal>

#include "gpuprobe/diagnose/limit_rules.hpp"
#include "gpuprobe/diagnose/run_rules.hpp"

namespace gpuprobe::diagnose {
namespace {

/// Words that follow the process's name.
std::string fate_of(const StartFailure& failure) {
  const std::optional<LastError>& error = failure.error;
  if (error && error->exception) {
    return fmt::format("raised {}{}", quoted_error(*error), error->place ? " in " + *error->place : "");
  }
  if (failure.signal == SIGABRT) {
    return "aborted (SIGABRT)";
  }
  if (failure.signal) {
    const bool crashed = includes(std::array{SIGSEGV, SIGBUS, SIGILL, SIGFPE}, *failure.signal);
    return fmt::format("{} {}", crashed ? "crashed with" : "was killed by", signal_name(*failure.signal));
  }
  if (failure.exit_status == 0) {
    return "exited with status 0 while other ranks still needed it";
  }
  return fmt::format("exited with status {}", failure.exit_status.value_or(0));
}

std::string death_notice(const StartFailure& failure) {
  const bool raised = failure.error && failure.error->exception;
  return fmt::format("{} (pid {}) {} at {}", failure.name, failure.pid,
                     raised ? "raised " + *failure.error->exception : fate_of(failure),
                     format_duration(failure.at));
}

std::string death_reason(const StartFailure& failure) {
  std::string reason = fmt::format("{} {}", failure.name, fate_of(failure));
  if (failure.signal && failure.activity && !(failure.error && failure.error->exception)) {
    reason += " during " + *failure.activity;
  } else if (failure.error && !failure.error->exception) {
    reason += " after writing " + quoted_error(*failure.error);
  }
  return reason;
}

constexpr std::string_view no_outside_cause = "gpuprobe found no GPU fault or resource limit behind it.";

/// For a process that raised an exception or wrote a message.
std::string error_remedy(const StartFailure& failure) {
  if (const auto& place = failure.error.value().place) {
    return fmt::format("Debug the error in {}. {}", *place, no_outside_cause);
  }
  if (failure.signal == SIGABRT) {
    return "Nothing caught this C++ exception. To see where it is thrown, run the program in gdb and type "
           "`backtrace` after the abort.";
  }
  return fmt::format("Start from its message. {}", no_outside_cause);
}

std::string death_remedy(const StartFailure& failure) {
  if (failure.is_about(ErrorTopic::duplicate_gpu)) {
    return "NCCL needs one GPU for each rank. Start no more ranks than there are GPUs, and call "
           "`torch.cuda.set_device(int(os.environ[\"LOCAL_RANK\"]))` in each before its first collective.";
  }
  if (failure.is_about(ErrorTopic::peer)) {
    return "It lost a peer, and no process of this command failed before it. Look at the other nodes, or at "
           "the "
           "server that it was connected to.";
  }
  if (failure.error && failure.error->exception) {
    return error_remedy(failure);
  }
  if (failure.exit_status == 0) {
    return "Make every rank reach the same collectives and barriers before it exits.";
  }
  if (failure.signal_sender) {
    return failure.signal_sender == "itself"
               ? "Find out why it sends itself that signal."
               : fmt::format("Find out why {} stops it; a time limit is usual.", *failure.signal_sender);
  }
  if (failure.signal == SIGKILL) {
    return "gpuprobe saw no process of the command send the signal. Look for the sender in the kernel log "
           "(`dmesg`) and the scheduler's log.";
  }
  if (failure.signal) {
    return "Get the stack of the crash: from a core file, from gdb, or for Python with PYTHONFAULTHANDLER=1.";
  }
  return failure.error ? error_remedy(failure)
                       : "gpuprobe saw no message from it on stderr. See its other output, or its log file.";
}

DeathCause plain_death(const StartFailure& failure) {
  DeathCause cause{make_finding(Code::process_died, failure.name, ""), death_reason(failure)};
  if (failure.is_about(ErrorTopic::duplicate_gpu)) {
    cause.reason = fmt::format("NCCL refused two ranks on one GPU, and {} failed", failure.name);
  }
  cause.finding.summary = death_notice(failure);
  cause.finding.remedy = death_remedy(failure);
  return cause;
}

std::optional<DeathCause> missing_build_tool(const Report& /*report*/, const Start& start) {
  const StartFailure& failure = start.failure.value();
  if (failure.is_about(ErrorTopic::no_compiler)) {
    const bool for_cxx = contains(failure.error->known_message, "C++");
    const std::string reason = for_cxx ? "torch.compile found no C++ compiler" : "Triton found no C compiler";
    DeathCause cause{make_finding(Code::build_tools_missing, failure.name, reason), reason};
    cause.finding.remedy = fmt::format(
        "It compiles a module at run time. Install a compiler and Python's headers, or name "
        "the compiler in {}. On Debian or Ubuntu:",
        for_cxx ? "CXX" : "CC");
    cause.finding.commands = {
        fmt::format("apt-get install {} libc6-dev python3-dev", for_cxx ? "g++" : "gcc")};
    return cause;
  }
  if (failure.is_about(ErrorTopic::no_python_headers)) {
    const std::string reason = "the C compiler found no Python.h";
    DeathCause cause{make_finding(Code::build_tools_missing, failure.name, reason), reason};
    const auto& software = start.profile.value().software;
    const auto version =
        software.contains("Python") ? cuda::Version::parse(software.at("Python")) : std::nullopt;
    cause.finding.remedy = "Install the headers of this Python. On Debian or Ubuntu:";
    cause.finding.commands = {fmt::format("apt-get install python{}-dev", version ? version->str() : "3")};
    return cause;
  }
  return std::nullopt;
}

/// An init system, such as s6 or systemd, as a container's entry point.
std::optional<DeathCause> displaced_init(const Report& /*report*/, const Start& start) {
  const StartFailure& failure = start.failure.value();
  // s6 is static, so its message is not seen.
  if (!failure.shows(ErrorSign::process_one) && base_name(failure.program) != "s6-overlay-suexec") {
    return std::nullopt;
  }
  const std::string reason =
      fmt::format("{} must be process 1, which it cannot be under gpuprobe", failure.name);
  DeathCause cause{make_finding(Code::process_died, failure.name, reason), reason};
  cause.finding.remedy =
      "This failure says nothing about your usual start. Run the GPU program without its init system: in a "
      "container, name it with --entrypoint.";
  return cause;
}

std::optional<DeathCause> stop_from_outside(const Report& /*report*/, const Start& start) {
  const StartFailure& failure = start.failure.value();
  if (!failure.outside_signal) {
    return std::nullopt;
  }
  const OutsideSignal& signal = *failure.outside_signal;
  std::string reason = fmt::format("{} got {} from outside", failure.name, signal_name(signal.signal));
  if (signal.progressing) {
    reason += " while it was still making progress";
  }
  DeathCause cause{make_finding(Code::stopped_from_outside, failure.name,
                                fmt::format("{}, at {}", reason, format_duration(signal.at))),
                   reason + (failure.activity ? ", during " + *failure.activity : "")};
  Strings reached;
  for (const Milestone& milestone : start.profile.value().milestones) {
    if (milestone.at && *milestone.at <= signal.at) {
      reached.push_back(fmt::format("{} at {}", milestone.name, format_duration(*milestone.at)));
    }
  }
  if (!reached.empty()) {
    cause.finding.evidence.push_back(fmt::format("It had reached: {}.", join(reached, "; ")));
  }
  if (signal.progressing) {
    cause.finding.remedy = more_time_remedy(start.limits.platform);
  } else {
    cause.finding.remedy =
        "It was waiting, so more time may not help. The other findings and the table say for what.";
  }
  return cause;
}

/// A failed call, a missing library or a failed compiler.
std::optional<DeathCause> gpu_fault(const Report& report, const Start& start) {
  const CallError* error = fatal_error(start);
  const std::optional<Finding> fault =
      error != nullptr ? call_error_finding(report, *error) : leading_obstacle(report, start);
  if (!fault || (error == nullptr && fault->severity != Severity::error)) {
    return std::nullopt;
  }
  DeathCause cause{*fault, fault->summary};
  cause.finding.evidence.push_back(fmt::format("Then {}.", death_notice(start.failure.value())));
  return cause;
}

void add_death_evidence(const StartFailure& failure, Finding& finding) {
  Strings& evidence = finding.evidence;
  const bool raised = failure.error && failure.error->exception;
  if (failure.activity && !raised) {
    const bool has_site = failure.site && !contains(*failure.activity, *failure.site);
    evidence.push_back(fmt::format("It was last seen during {}{}.", *failure.activity,
                                   has_site ? ", in " + *failure.site : ""));
  }
  if (failure.signal_sender) {
    evidence.push_back(failure.signal_sender == "itself"
                           ? "It sent itself the signal."
                           : *failure.signal_sender + " sent it a signal to stop.");
  }
  if (failure.failed_call && finding.code == Code::process_died) {
    evidence.push_back(fmt::format("{} had returned CUDA error {}.", failure.failed_call->call,
                                   cuda::number_of(failure.failed_call->code)));
  }
  if (raised) {
    evidence.push_back(fmt::format(
        "Last error{}: {}{}.", finding.code == Code::process_died ? "" : " of " + failure.name,
        quoted_error(*failure.error), failure.error->place ? " in " + *failure.error->place : ""));
  } else if (failure.error) {
    evidence.push_back(fmt::format("It wrote {} to stderr.", quoted_error(*failure.error)));
  }
  for (const std::string& line : failure.error ? failure.error->lines : Strings()) {
    evidence.push_back(quoted_line(line));
  }
  if (!failure.ended) {
    evidence.emplace_back("It had not exited when the start was stopped.");
  }
  constexpr std::size_t most_named = 4;
  if (!failure.followers.empty()) {
    evidence.push_back(fmt::format("After it, {} failed.", listing(failure.followers, most_named)));
  }
}

}  // namespace

bool may_have_died_of_gpu_use(const Start& start) {
  const std::optional<StartFailure>& failure = start.failure;
  if (!failure || failure->outside_signal) {
    return false;
  }
  const bool raised = failure->error && failure->error->exception;
  return failure->is_about(ErrorTopic::gpu) || failure->is_about(ErrorTopic::no_kernel_image) ||
         (!raised && (!failure->error || failure->is_about(ErrorTopic::other)) && failure->signal != SIGKILL);
}

const CallError* fatal_error(const Start& start) {
  const std::optional<FailedCall> call = start.failure ? start.failure->failed_call : std::nullopt;
  return first_where(start.errors, [&](const CallError& error) {
    return call && error.call == call->call && error.code == call->code;
  });
}

DeathCause cause_of_death(const Report& report, const Start& start) {
  const StartFailure& failure = start.failure.value();
  std::optional<DeathCause> cause;
  for (const auto rule : {limit_behind_death, gpu_memory_behind_death, missing_build_tool, displaced_init,
                          stop_from_outside, gpu_fault}) {
    if (!cause) {
      cause = rule(report, start);
    }
  }
  if (!cause) {
    cause = plain_death(failure);
  }
  cause->finding.severity = Severity::error;
  add_death_evidence(failure, cause->finding);
  return *cause;
}

Strings failure_sentences(const Report& report, const Start& start) {
  const StartFailure& failure = start.failure.value();
  const bool hung = start.ending == Ending::until;
  const std::string opening = hung                     ? "Not ready"
                              : failure.outside_signal ? "The start was stopped"
                                                       : "The start failed";
  Strings sentences{fmt::format("{} after {}: {}.", opening, format_duration(start.wall),
                                cause_of_death(report, start).reason)};
  if (failure.waiting.size() == 1) {
    sentences.push_back(fmt::format("That left {} waiting.", failure.waiting.front()));
  } else if (!failure.waiting.empty()) {
    sentences.push_back(fmt::format("{} other ranks were left waiting.", failure.waiting.size()));
  }
  return sentences;
}

}  // namespace gpuprobe::diagnose

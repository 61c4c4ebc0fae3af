#include "gpuprobe/analyse/blind_spots.hpp"

#include <set>

#include "gpuprobe/analyse/remote_work.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::analyse {
namespace {

/// The tracer reports in a moment after exec, and a start of CUDA takes longer than this.
constexpr Millis too_brief(50);

/// On a busy machine, a program can wait for a core for long before its first instruction.
Millis time_without_core(const Process& process, const Execution& execution) {
  Millis time{};
  if (process.threads.empty()) {
    return time;
  }
  const std::vector<ThreadSample>& samples = process.threads.front().samples;
  for (std::size_t next = 1; next < samples.size(); ++next) {
    const ThreadSample& sample = samples[next - 1];
    const Millis stretch = samples[next].at - std::max(sample.at, execution.start);
    if (sample.state == ThreadState::running && stretch > sample.cpu) {
      time += stretch - sample.cpu;
    }
  }
  return time;
}

bool had_no_time_to_report_in(const Recording& recording, const Process& process,
                              const Execution& execution) {
  return !recording.programs.empty() && !execution.loaded_driver && execution.end >= recording.wall &&
         execution.end - execution.start - time_without_core(process, execution) < too_brief;
}

/// The programs that ran without the tracer, each with whether it loaded the driver.
std::map<std::string, bool> untraced_programs(const Recording& recording, bool cuda_seen) {
  std::set<std::pair<int, std::string_view>> traced;
  for (const TracedProgram& program : recording.programs) {
    traced.emplace(program.pid, program.path);
  }
  std::map<std::string, bool> untraced;
  for (const Process& process : recording.processes) {
    for (const Execution& execution : process.executions) {
      // A copy that was forked without exec has its parent's tracer, and reports in only once it has
      // something to say.
      if (execution.program.empty() || execution.forked ||
          traced.contains({process.pid, execution.program})) {
        continue;
      }
      const bool matters =
          execution.loaded_driver || execution.end - execution.start >= too_brief || !cuda_seen;
      if (matters && !had_no_time_to_report_in(recording, process, execution)) {
        untraced[execution.program] = untraced[execution.program] || execution.loaded_driver;
      }
    }
  }
  return untraced;
}

Millis time_in_driver(const Thread& thread, StackViews& views) {
  Millis time{};
  for (std::size_t next = 1; next < thread.samples.size(); ++next) {
    const ThreadSample& sample = thread.samples[next - 1];
    const NativeView& native = views.native(sample.native);
    if (native.in_driver() && base_name(native.working->file).starts_with("libcuda.so")) {
      time += sample.state == ThreadState::blocked ? thread.samples[next].at - sample.at : sample.cpu;
    }
  }
  return time;
}

/// A sample can also land in the driver while a program only loads it, or asks for its version.
bool driver_was_at_work(const Recording& recording, StackViews& views) {
  return any_where(recording.processes, [&](const Process& process) {
    return any_where(process.threads,
                     [&](const Thread& thread) { return time_in_driver(thread, views) >= too_brief; });
  });
}

}  // namespace

Strings blind_spots_of(const Recording& recording, bool cuda_seen, StackViews& views) {
  Strings spots = recording.blind_spots;
  if (recording.attached) {
    return spots;
  }
  for (const auto& [path, loaded_driver] : untraced_programs(recording, cuda_seen)) {
    const std::string reason =
        get_variable(recording.untraceable, path)
            .value_or("it was started without LD_AUDIT, as another user, or with a /proc of its own");
    spots.push_back(
        fmt::format("{} was not traced: {}.{}", path, reason, loaded_driver ? " It did load libcuda." : ""));
  }
  std::set<int> initialised;
  for (const Call& call : recording.calls) {
    if (call.kind == CallKind::init) {
      initialised.insert(call.program);
    }
  }
  std::set<std::string> further;
  for (std::size_t at = 0; at < recording.programs.size(); ++at) {
    const TracedProgram& program = recording.programs[at];
    if (program.withdrawn) {
      further.insert(program.path +
                     " and its children were not traced: its libraries need more static thread-local storage "
                     "than glibc before 2.32 has under LD_AUDIT.");
    }
    if (!program.bypassing_objects.empty() && !initialised.contains(static_cast<int>(at))) {
      further.insert(program.bypassing_objects.front() +
                     " calls the driver in a way that the loader does not show, as Rust and code built with "
                     "-fno-plt do. Its calls were only sampled.");
    }
  }
  spots.insert(spots.begin(), further.begin(), further.end());
  if (!cuda_seen) {
    append(spots, remote_work_of(recording));
  }
  if (spots.empty() && !cuda_seen && any_where(recording.limits, [](const Limit& limit) {
        return limit.kind == SamplingLimit::process_memory;
      })) {
    spots.emplace_back(
        "gpuprobe has no permission to read a process, so what that ran may have gone unseen. If an entry "
        "point "
        "changes user, start the container as that user, with --user.");
  }
  if (spots.empty() && !cuda_seen && driver_was_at_work(recording, views)) {
    spots.emplace_back("The driver was at work, but its calls bypassed the loader's audit interface.");
  }
  if (!cuda_seen &&
      any_where(recording.limits, [](const Limit& limit) { return limit.kind == SamplingLimit::children; })) {
    spots.emplace_back(
        "This kernel does not list a process's children, so one without the tracer may have gone unseen.");
  }
  return spots;
}

}  // namespace gpuprobe::analyse

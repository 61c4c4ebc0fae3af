#include <set>

#include "gpuprobe/render/formats.hpp"
#include "gpuprobe/report/codec.hpp"
#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/report/phases.hpp"

namespace gpuprobe::render {
namespace {

class TraceWriter {
 public:
  void name_process(int pid, const std::string& name) {
    add({{"name", "process_name"}, {"ph", "M"}, {"pid", pid}, {"args", {{"name", printable(name)}}}});
  }

  void add_span(const Span& span, Millis origin = {}) {
    // Whole nanoseconds, so that rounding cannot make one slice stick out of the one around it.
    const auto microseconds = [](Millis time) { return std::round(time.count() * 1e6) / 1e3; };
    const double start = microseconds(origin + span.start);
    add({{"name", printable(span.name.empty() ? phase_label(span.phase) : span.name)},
         {"cat", printable(span.phase.str())},
         {"ph", "X"},
         {"pid", span.pid},
         {"tid", span.tid},
         {"ts", start},
         {"dur", std::max(microseconds(origin + span.start + span.duration) - start - 0.002, 0.0)}});
  }

  void name_thread(int pid, int tid, const std::string& name) {
    add({{"name", "thread_name"},
         {"ph", "M"},
         {"pid", pid},
         {"tid", tid},
         {"args", {{"name", printable(name)}}}});
  }

  void add_instant(const std::string& name, Millis time) {
    add({{"name", printable(name)},
         {"ph", "i"},
         {"s", "g"},
         {"pid", 0},
         {"tid", 0},
         {"ts", std::round(time.count() * 1e3)}});
  }

  [[nodiscard]] std::string finish() const {
    return "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n" + join(events_, ",\n") + "\n]}\n";
  }

 private:
  void add(const OrderedJson& event) { events_.push_back(event.dump()); }

  Strings events_;
};

/// Stacks and causes get tracks of their own, since their sampled edges need not nest with the timed calls.
void add_profile_trace(const Profile& profile, Millis origin, TraceWriter& trace) {
  constexpr int past_any_thread = 1 << 23;
  constexpr int cause_track = 2 * past_any_thread;
  for (const Lane& lane : profile.lanes) {
    trace.name_process(lane.pid, lane.name);
    trace.name_thread(lane.pid, cause_track, "causes");
    for (const LaneSpan& span : lane.spans) {
      trace.add_span({*PhaseName::parse(name_of(span.kind)), span.name, lane.pid, cause_track, span.start,
                      span.duration},
                     origin);
    }
  }
  std::set<int> named;
  for (const StackSpan& span : profile.stack_spans) {
    const int track = span.tid % past_any_thread + past_any_thread;
    if (named.insert(track).second) {
      trace.name_thread(span.pid, track, fmt::format("stack of thread {}", span.tid));
    }
    trace.add_span({*PhaseName::parse("stack"), span.name, span.pid, track, span.start, span.duration},
                   origin);
  }
  for (const Milestone& milestone : profile.milestones) {
    if (milestone.at) {
      trace.add_instant(milestone.name, origin + *milestone.at);
    }
  }
}

void add_run_trace(const Run& run, TraceWriter& trace) {
  Millis origin{};
  for (const Start& start : run.starts) {
    for (const TracedProcess& process : start.processes) {
      trace.name_process(process.pid, base_name(process.program));
    }
    trace.add_span({*PhaseName::parse("start"),
                    start.first_kernel ? "up to the first kernel" : "the command",
                    0,
                    1,
                    {},
                    start.startup()},
                   origin);
    for (const Span& span : start.spans) {
      trace.add_span(span, origin);
    }
    if (start.profile) {
      add_profile_trace(*start.profile, origin, trace);
    }
    origin += start.wall;
  }
}

/// The first run's phases, laid end to end.
void add_waterfall_trace(const Report& report, const Gpu& gpu, int pid, TraceWriter& trace) {
  Millis reached{};
  const auto add = [&](Phase phase, const std::string& name, Millis time) {
    trace.add_span({phase, name, pid, pid, std::exchange(reached, reached + time), time});
  };
  trace.name_process(pid, gpu_label(gpu.index));
  for (const Phase part : cold_start_parts) {
    if (const auto time = first_run(gpu, part)) {
      add(part, "", *time);
    }
  }
  for (const File& file : report.files) {
    if (const JitCost* cost = startup_jit(file, gpu.arch)) {
      add(Phase::file_jit, fmt::format("{} JIT ({})", base_name(file.path), name_of(cost->basis)),
          cost->time);
    }
  }
}

}  // namespace

std::string to_trace(const Report& report) {
  TraceWriter trace;
  trace.name_process(0, "gpuprobe " + report.command.str());
  if (report.command == Command::run && report.run) {
    add_run_trace(*report.run, trace);
  } else if (report.command == Command::init && !report.gpus.empty()) {
    int pid = 0;
    for (const Gpu& gpu : report.gpus) {
      add_waterfall_trace(report, gpu, ++pid, trace);
    }
  } else {
    trace.add_span({Phase::total, report.summary, 0, 0, {}, report.duration});
  }
  return trace.finish();
}

}  // namespace gpuprobe::render

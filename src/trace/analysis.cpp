#include "gpuprobe/trace/analysis.hpp"

#include "gpuprobe/cuda/variables.hpp"
#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/report/phases.hpp"
#include "gpuprobe/scan/judge.hpp"
#include "gpuprobe/trace/cache_use.hpp"
#include "gpuprobe/trace/callers.hpp"
#include "gpuprobe/trace/compilation_tally.hpp"
#include "gpuprobe/trace/devices.hpp"
#include "gpuprobe/trace/host_time.hpp"
#include "gpuprobe/trace/launch_tally.hpp"
#include "gpuprobe/trace/timeline.hpp"

namespace gpuprobe::trace {
namespace {

using tracer::Note;
using tracer::Role;

/// The driver also calls its compiler to look through a fatbin, which takes microseconds; no compilation is
/// as short.
constexpr Millis shortest_compilation(1);

report::Phase phase_of(const TraceEvent& call) {
  switch (call.hook->role) {
    case Role::init:
      return report::Phase::driver_init;
    case Role::retain_context:
    case Role::create_context:
      return report::Phase::context_create;
    case Role::release_context:
      return report::Phase::context_release;
    case Role::load_image:
    case Role::module:
    case Role::jit:
      return report::Phase::module_load;
    case Role::allocate:
      return report::Phase::allocation;
    case Role::pin:
      return report::Phase::pinned_allocation;
    case Role::launch:
      return call.values[tracer::launch_ordinal] == 0 ? report::Phase::first_launch : report::Phase::gpu_work;
    case Role::compile:
      return report::Phase::runtime_compile;
    default:
      return report::Phase::gpu_work;
  }
}

/// Programs probe for features and for free memory, so most errors explain nothing.
bool may_explain_failure(const TraceEvent& call, const Program& program) {
  const bool essential =
      call.is(Role::init) || call.is(Role::retain_context) || call.is(Role::create_context);
  const bool about_images = cuda::is_image_error(cuda::ErrorCode{call.result});
  return call.hook->role <= Role::query && call.result != 0 &&
         (essential || about_images || (call.result == 3 && program.forked_after_init));
}

class Analysis {
 public:
  Analysis(const Recording& recording, LoadedCode& code, report::Report& report)
      : recording_(recording),
        code_(code),
        report_(report),
        start_(recording.outline()),
        events_(recording.events()),
        cache_use_(events_),
        programs_(recording.tracer_path()) {}

  report::Start run() {
    start_.cache_hits = cache_use_.hits();
    start_.cache_stores = cache_use_.stores();
    for (const TraceEvent& event : events_) {
      launches_.feed(event);
      if (const Program* program = programs_.feed(event)) {
        take(event, *program);
      }
    }
    add_programs();
    launches_.fill(start_);
    start_.host_objects = host_.objects(start_.startup(), recording_.poll().intervals());
    std::vector<report::Span> sampled = host_.sampled_spans();
    for (const auto& [compiler, spans] : host_.compiler_samples()) {
      for (const report::Span& span : spans) {
        compilations_.add({.kind = report::Compilation::Kind::library, .source = compiler},
                          sampled.emplace_back(span));
      }
    }
    start_.compilations = compilations_.totals();
    if (!start_.cuda_seen && host_.saw_driver_at_work()) {
      start_.blind_spots.emplace_back(
          "The driver was at work, but its calls bypass the loader's audit interface, as in code built with "
          "-fno-plt.");
    }
    build_timeline(start_, std::move(spans_), sampled, recording_.poll().intervals());
    return std::move(start_);
  }

 private:
  /// A call that never returned lasted as long as its process.
  [[nodiscard]] Millis end_of(const Program& program) const {
    const bool outlived =
        programs_.all().front().pid == program.pid && programs_.current(program.pid) == &program;
    return std::clamp(
        outlived ? start_.wall
                 : program.end.value_or(recording_.poll().last_seen(program.pid).value_or(program.start)),
        program.start, std::max(start_.wall, program.start));
  }

  [[nodiscard]] report::Span span_of(const TraceEvent& event, const Program& program, report::Phase phase,
                                     std::string name) const {
    return {phase,       std::move(name),
            event.pid,   event.tid,
            event.start, std::max(event.end.value_or(end_of(program)) - event.start, Millis{})};
  }

  /// The innermost traced call that this thread is in.
  const TraceEvent* enclosing_call(const TraceEvent& event) {
    auto& calls = open_calls_[event.tid];
    while (!calls.empty() &&
           (calls.back()->pid != event.pid || (calls.back()->end && calls.back()->end <= event.start))) {
      calls.pop_back();
    }
    return calls.empty() ? nullptr : calls.back();
  }

  void take(const TraceEvent& event, const Program& program) {
    const TraceEvent* outer = enclosing_call(event);
    if (event.hook != nullptr) {
      take_call(event, program, outer);
      open_calls_[event.tid].push_back(&event);
    } else if (event.note == Note::sample && outer == nullptr && !compiler_program(program.path)) {
      host_.add_sample(event, program.unwind(event.registers, event.stack), programs_);
    } else if (event.note == Note::loading && event.end) {
      loading_[event.pid] = spans_.size();
      spans_.push_back(span_of(event, program, report::Phase::library_load, ""));
    } else if (event.note == Note::object && loading_.contains(event.pid) &&
               spans_[loading_[event.pid]].name.empty()) {
      spans_[loading_[event.pid]].name = base_name(event.text);
    } else if (event.note == Note::variable) {
      contains(event.text, "=") ? add_assignment(report_.environment, event.text)
                                : static_cast<void>(report_.environment.erase(std::string(event.text)));
    }
  }

  void take_call(const TraceEvent& call, const Program& program, const TraceEvent* outer) {
    report::Span span = span_of(call, program, phase_of(call), call.function());
    start_.cuda_seen = start_.cuda_seen || !call.is(Role::compile);
    if (call.note == Note::context) {
      add_context(call, program, span);
    } else if (call.is(Role::jit) && span.duration >= shortest_compilation &&
               (outer == nullptr || outer->result != 209)) {
      add_jit(call, program, outer, span);
    } else if (call.is(Role::compile)) {
      const char* name =
          contains(span.name, "nvrtc") ? "NVRTC" : (contains(span.name, "nvvm") ? "NVVM" : "nvJitLink");
      compilations_.add(
          {.kind = report::Compilation::Kind::library, .source = name, .call = span.name, .count = 1}, span);
    } else if (call.is(Role::pin) && call.result == 0) {
      start_.pinned_bytes += call.values[1];
    }
    if (may_explain_failure(call, program)) {
      add_error(call, program, span.name);
    }
    spans_.push_back(std::move(span));
  }

  void add_context(const TraceEvent& call, const Program& program, const report::Span& span) {
    const Frames frames = program.unwind(call.registers, call.stack);
    const ObjectFile* creator = cuda_caller(frames, programs_);
    const int gpu = note_device(call.text, program, report_);
    gpu_of_[call.pid] = gpu;
    start_.contexts.push_back({.pid = call.pid,
                               .gpu = gpu,
                               .start = span.start,
                               .duration = span.duration,
                               .creator = creator != nullptr ? std::optional(creator->path()) : std::nullopt,
                               .call = outermost_cuda_call(frames, programs_).value_or(span.name),
                               .used = call.values[0] != 0});
  }

  /// Modules can be loaded while their context is still being made, so any GPU of the run may have to stand
  /// in.
  binary::LoadConditions conditions_of(const Program& program) {
    for (auto event = events_.begin(); event != events_.end() && report_.gpus.empty(); ++event) {
      if (event->note == Note::context) {
        note_device(event->text, program, report_);
      }
    }
    const report::Gpu* gpu = gpu_of_.contains(program.pid)
                                 ? report::find_gpu(report_, gpu_of_[program.pid])
                                 : (report_.gpus.empty() ? nullptr : &report_.gpus.front());
    return scan::load_conditions(gpu != nullptr ? gpu->arch.value_or(cuda::Arch{}) : cuda::Arch{},
                                 report::driver_release(report_), report_.environment);
  }

  void add_file(const std::string& path, const binary::LoadConditions& conditions) {
    const scan::FoundFile* found = code_.file_at(path);
    if (found != nullptr && conditions.gpu != cuda::Arch{} &&
        first_where(report_.files, [&](const report::File& file) { return file.path == path; }) == nullptr) {
      report_.files.push_back(scan::judge_file(*found, {conditions}));
    }
  }

  void add_jit(const TraceEvent& call, const Program& program, const TraceEvent* outer, report::Span& span) {
    const Frames frames = program.unwind(call.registers, call.stack);
    const binary::LoadConditions conditions = conditions_of(program);
    const JitSource source = find_jit_source(call, frames, outer, program, conditions, code_);
    const Strings paths = source.file ? Strings{*source.file} : source.candidates;
    const auto only_linked = [&](const std::string& path) {
      const scan::FoundFile* found = code_.file_at(path);
      return found != nullptr &&
             cache_use_.only_linked(binary::select_images(found->code, conditions), call.pid);
    };
    if (std::any_of(paths.begin(), paths.end(), only_linked)) {
      return;
    }
    for (const auto& path : paths) {
      add_file(path, conditions);
    }
    auto paying = outermost_cuda_call(frames, programs_);
    if (!paying && outer != nullptr) {
      paying = outer->function();
    }
    span.phase = report::Phase::ptx_jit;
    span.name = source.file ? base_name(*source.file) : "PTX";
    compilations_.add({.source = source.file, .candidates = source.candidates, .call = paying, .count = 1},
                      span);
  }

  void add_error(const TraceEvent& call, const Program& program, const std::string& name) {
    report::CallError* known = first_where(start_.errors, [&](const report::CallError& error) {
      return error.call == name && error.code == cuda::ErrorCode{call.result};
    });
    if (known == nullptr) {
      known = &start_.errors.emplace_back(
          report::CallError{name, cuda::ErrorCode{call.result}, call.pid, 0, program.forked_after_init});
      const binary::LoadConditions conditions = conditions_of(program);
      for (const scan::FoundFile* file :
           call.result >= 209 && call.result <= 223
               ? code_.files_of(program, conditions,
                                {binary::Fit::no_image, binary::Fit::ptx_too_new, binary::Fit::jit_disabled,
                                 binary::Fit::compression_too_new})
               : std::vector<const scan::FoundFile*>()) {
        add_file(file->path, conditions);
      }
      note_driver(program, report_);
    }
    ++known->count;
  }

  void add_programs() {
    constexpr std::size_t most_processes = 1000;
    for (const Program& program : programs_.all()) {
      const report::TracedProcess process{program.pid, program.path, program.start, end_of(program),
                                          program.forked_from};
      const Program* successor = programs_.current(program.pid);
      const bool only_exec =
          program.forked_from && successor != &program && process.end - process.start < Millis(50);
      if (!only_exec && start_.processes.size() < most_processes) {
        start_.processes.push_back(process);
      }
      // A command that is itself a compiler does not compile at run time.
      if (const auto compiler = compiler_program(program.path);
          compiler && !program.forked_from && program.pid != programs_.all().front().pid) {
        spans_.push_back({report::Phase::runtime_compile, *compiler, program.pid, program.pid, process.start,
                          process.end - process.start});
        compilations_.add({.kind = report::Compilation::Kind::child, .source = compiler, .count = 1},
                          spans_.back());
      }
    }
  }

  const Recording& recording_;
  LoadedCode& code_;
  report::Report& report_;
  report::Start start_;
  std::vector<TraceEvent> events_;
  CacheUse cache_use_;
  Programs programs_;
  HostTime host_;
  std::vector<report::Span> spans_;
  std::map<int, std::vector<const TraceEvent*>> open_calls_;
  CompilationTally compilations_;
  LaunchTally launches_;
  /// By process: its latest loading span, and the GPU of its latest context.
  std::map<int, std::size_t> loading_;
  std::map<int, int> gpu_of_;
};

}  // namespace

report::Start analyse_recording(const Recording& recording, LoadedCode& code, report::Report& report) {
  return Analysis(recording, code, report).run();
}

}  // namespace gpuprobe::trace

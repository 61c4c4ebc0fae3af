#include "gpuprobe/analyse/slices.hpp"

#include "gpuprobe/analyse/waits.hpp"

namespace gpuprobe::analyse {
namespace {

/// For a time at which no thread was seen.
CauseKind cause_without_threads(const Recording& recording, Millis time) {
  if (!recording.container || time >= recording.container->program_start()) {
    return CauseKind::unattributed;
  }
  return time < recording.container->pull ? CauseKind::image_pull : CauseKind::container;
}

}  // namespace

bool Slice::is_wait() const {
  // A named pipe says more than the call that reads it.
  const bool is_fifo = state == WaitedFor::pipe && wait.object.starts_with('/');
  return task.specificity <= (is_fifo ? Specificity::call : wait_info(state).outranks);
}

CauseKind Slice::cause() const { return is_wait() ? wait_info(state).cause : task.kind; }

std::string Slice::name() const {
  if (is_wait()) {
    return wait.object.empty() && state == WaitedFor::page_fault ? "page faults" : wait.object;
  }
  return task.function ? function_label(*task.function) : task.name;
}

std::string Slice::group() const {
  return std::string(task.framework && !is_wait() ? cuda::framework(*task.framework).label
                                                  : cause_label(cause()));
}

bool Slice::shows_activity() const {
  return view != nullptr && !dying &&
         (view->moment.call != nullptr || view->python_stack != no_stack ||
          view->moment.sample->native != no_stack);
}

std::string Slice::activity() const {
  const CauseKind kind = cause();
  if (kind == CauseKind::ptx_jit) {
    return "PTX JIT";
  }
  const Call* call = view->moment.call;
  if (call != nullptr && call->kind != CallKind::library_load) {
    return call->function;
  }
  const std::string what = name();
  if (is_wait() && kind != CauseKind::storage && kind != CauseKind::garbage_collection) {
    const bool is_a_place = what == wait.site || kind == CauseKind::other_ranks || state == WaitedFor::sleep;
    return (is_a_place ? "a wait in " : "a wait for ") + what;
  }
  switch (kind) {
    case CauseKind::import:
      return "the import of " + what;
    case CauseKind::function:
    case CauseKind::host_work:
      return "host work in " + what;
    case CauseKind::compile:
      return "compilation with " + what;
    case CauseKind::child:
      return "a wait for " + what;
    default:
      return what.empty() ? std::string(cause_label(kind)) : fmt::format("{} ({})", cause_label(kind), what);
  }
}

void Slicer::cut(const Interval& time, const Path& path,
                 const std::function<void(const Slice&)>& visit) const {
  if (path.steps.empty()) {
    return visit({.time = time, .task = {.kind = cause_without_threads(recording_, time.start)}});
  }
  const PathView view = view_of(recording_, views_, path, time.start);
  const Millis death = std::clamp(view.process.dying_since.value_or(time.end), time.start, time.end);
  if (death > time.start) {
    cut_living({time.start, death}, view, visit);
  }
  // Its stack still shows the function that crashed, but the time is the kernel's.
  if (death < time.end) {
    visit({.time = {death, time.end},
           .view = &view,
           .task = {.kind = CauseKind::host_work, .name = "exit or core dump"},
           .dying = true});
  }
}

void Slicer::cut_living(const Interval& time, const PathView& view,
                        const std::function<void(const Slice&)>& visit) const {
  Slice slice{.time = time, .view = &view, .task = tasks_.task_of(view), .state = view.moment.state};
  if (slice.state != WaitedFor::nothing) {
    slice.wait = describe_wait(recording_, view);
  }
  // The kernel says how long a thread was in the run queue, but not when.
  if (view.moment.core_share == 0 || view.moment.weight != Weight::working) {
    return visit(slice);
  }
  slice.time.end = time.end - view.moment.core_share * (time.end - time.start);
  visit(slice);
  slice.time = {slice.time.end, time.end};
  slice.state = WaitedFor::core;
  visit(slice);
}

}  // namespace gpuprobe::analyse

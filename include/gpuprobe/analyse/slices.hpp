// The one account of the clock. Causes, waits, lanes and phases are all groupings of slices.
#pragma once

#include "gpuprobe/analyse/tasks.hpp"

namespace gpuprobe::analyse {

/// A stretch of time with one task and one state. It lives only while it is visited.
struct Slice {
  Interval time;
  /// Null where nothing was seen.
  const PathView* view = nullptr;
  Task task;
  WaitedFor state = WaitedFor::nothing;
  /// What was waited for and where, unless the thread could run.
  LongWait wait;
  /// The process has taken a fatal signal.
  bool dying = false;

  [[nodiscard]] Millis duration() const { return time.end - time.start; }
  /// Whether it is listed under its state, and not under its task.
  [[nodiscard]] bool is_wait() const;
  [[nodiscard]] CauseKind cause() const;
  /// "torch", "Inductor" or "load (app.py:12)".
  [[nodiscard]] std::string name() const;
  /// What the cause is listed under: its kind's label, or a framework's.
  [[nodiscard]] std::string group() const;
  /// A process that is being killed shows nothing of what it did.
  [[nodiscard]] bool shows_activity() const;
  /// The traced call, or else the cause, in words that follow "during".
  [[nodiscard]] std::string activity() const;
};

class Slicer {
 public:
  Slicer(const Recording& recording, StackViews& views, const DataFiles& files, const JitSources& jit)
      : recording_(recording), views_(views), tasks_(recording, views, files, jit) {}

  /// Visits one slice, or more if the last thread waited for a core or was dying in a part of the time.
  void cut(const Interval& time, const Path& path, const std::function<void(const Slice&)>& visit) const;

 private:
  void cut_living(const Interval& time, const PathView& view,
                  const std::function<void(const Slice&)>& visit) const;

  const Recording& recording_;
  StackViews& views_;
  Tasks tasks_;
};

}  // namespace gpuprobe::analyse

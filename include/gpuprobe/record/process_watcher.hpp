#pragma once

#include <functional>

#include "gpuprobe/record/blockages.hpp"
#include "gpuprobe/record/channels.hpp"
#include "gpuprobe/record/exits.hpp"
#include "gpuprobe/record/job_facts.hpp"
#include "gpuprobe/record/perf_sampler.hpp"
#include "gpuprobe/record/places.hpp"
#include "gpuprobe/record/process_image.hpp"
#include "gpuprobe/record/read_watcher.hpp"
#include "gpuprobe/record/wait_finder.hpp"

namespace gpuprobe::record {

/// What the watchers of all processes share.
struct SamplingTools {
  Recording& recording;
  StackTable& stacks;
  ObjectFiles& objects;
  Unwinder& unwinder;
  WaitFinder& waits;
  BlockageFinder& blockages;
  PlaceTable& places;
  /// The recording's clock. On a busy machine a tick can reach a process long after it began.
  std::function<Millis()> now;
  /// Without it, only whether each thread runs is recorded.
  bool read_stacks = true;
  /// Without it, as under gVisor, a thread has only its state and its Python stack.
  bool kernel_shows_calls = kernel_has_task_file("syscall");

  void note_limit(report::SamplingLimit kind, const std::string& cause);
};

/// Samples every thread of one process.
class ProcessWatcher {
 public:
  /// Adds the process to the recording.
  ProcessWatcher(SamplingTools& tools, int pid, const ProcessStatus& status, int parent, Millis now);

  /// Adds to `children` those of the threads that have run. False once the process has ended.
  bool sample(Millis now, std::vector<int>& children);
  /// Ends its threads' samples, and notes its exit if it has ended.
  void finish(Millis now);

  [[nodiscard]] int position() const { return position_; }
  Process& process() { return tools_.recording.processes[static_cast<std::size_t>(position_)]; }
  ProcessImage& image() { return *image_; }

 private:
  struct WatchedThread {
    std::size_t position = 0;
    /// The number that the process knows it by, which differs in a container.
    int own_tid = 0;
    /// The kernel's counters, which change whenever the thread has run.
    std::string schedule;
    bool settled = false;
    Millis cpu{};
    /// The time in the run queue that samples have been given, and how often it has had a core.
    Millis queued{};
    std::uint64_t turns = 0;
    Millis last_ran{};
    /// When to ask who can wake it, unless it runs before.
    Millis next_examination{};
    std::unique_ptr<PerfSampler> perf;
  };

  void begin_execution(const ProcessStatus& status, Millis now);
  void describe_program(Millis now);
  void describe_job(const Environment& environment, const Strings& objects);
  void count_moved_data(Millis now);
  void examine_blockage(int tid, WatchedThread& thread, Millis now);
  void list_threads(Millis now);
  /// Returns whether the thread has run since the last tick.
  bool sample_thread(int tid, WatchedThread& thread, const Interval& tick);
  static void count_schedule(const std::string& schedule, Millis tick, bool is_new, WatchedThread& thread,
                             ThreadSample& sample);
  ThreadSample observe(int tid, WatchedThread& thread, const ThreadSample& last, Millis now);
  StackId python_stack(const WatchedThread& thread, StackId last, Millis now);
  StackId running_stack(int tid, WatchedThread& thread, const ThreadSample& last,
                        const ThreadSample& current);
  StackId unwind(const StackCopy& copy, const ThreadSample& sample);

  SamplingTools& tools_;
  int pid_;
  int own_pid_;
  int position_;
  ProcessStatus status_;
  std::optional<ProcessImage> image_;
  std::optional<JobReader> job_;
  ReadWatcher reads_;
  ChannelWatcher channels_;
  ExitWatcher exit_;
  std::map<int, WatchedThread> threads_;
  std::optional<Millis> cpu_;
  Millis last_tick_;
  Millis next_description_{};
  Millis last_ran_{};
  /// What it did when it last ran may be missing from its description.
  bool description_is_stale_ = true;
  /// Its bytes read and written and its resident bytes, and when they were counted.
  struct DataCount {
    Millis at{};
    std::uint64_t moved = 0;
    std::uint64_t resident = 0;
  };
  std::optional<DataCount> data_count_;
  std::optional<Millis> python_threads_listed_;
  std::uint64_t ticks_ = 0;
  bool any_running_ = true;
  bool threads_changed_ = true;
  bool waits_for_pages_ = false;
};

}  // namespace gpuprobe::record

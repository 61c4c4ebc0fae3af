#pragma once

#include <map>

#include "gpuprobe/trace/programs.hpp"

namespace gpuprobe::trace {

/// What the kernel said about the command's processes between two polls.
struct PollInterval {
  Millis start{};
  Millis end{};
  /// Over all threads and processes.
  Millis cpu{};
  /// At its end, every process was seen asleep or waiting for a disk.
  bool blocked = false;
  /// At both its ends, a thread was running or waiting for a processor.
  bool runnable = false;
  /// A process had to read pages from a disk during it.
  bool paged = false;
  /// The object whose call the youngest process was blocked in, if that can be told.
  const ObjectFile* waiter = nullptr;
};

/// Watches a process tree through /proc. It needs no tracer, so it also sees static programs.
class ProcessPoll {
 public:
  explicit ProcessPoll(int root) : root_(root) { watch(root); }

  void watch(int pid);
  void poll(Millis now, const Programs& programs, bool find_waiter);
  /// Sends a signal to every process that is still there.
  void signal_all(int number) const;

  [[nodiscard]] const std::vector<PollInterval>& intervals() const { return intervals_; }
  [[nodiscard]] std::optional<Millis> last_seen(int pid) const;
  /// Whether every process has been blocked for a whole interval that began at `time` or later.
  [[nodiscard]] bool slept_since(Millis time) const;
  /// The executables that ran for a while without the tracer, each with whether it had libcuda loaded.
  [[nodiscard]] const std::map<std::string, bool>& untraced() const { return untraced_; }

 private:
  struct Watched {
    /// Tells a process from a later one with its number.
    std::string started;
    std::string major_faults = "0";
    Millis cpu{};
    Millis last_seen{};
    int polls = 0;
    bool gone = false;
  };
  void check_traced(int pid);

  int root_;
  bool was_running_ = false;
  std::map<int, Watched> watched_;
  std::vector<int> alive_;
  std::vector<PollInterval> intervals_;
  std::map<std::string, bool> untraced_;
};

}  // namespace gpuprobe::trace

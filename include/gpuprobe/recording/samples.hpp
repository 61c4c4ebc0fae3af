// What the sampler sees of processes from outside. Times count from the start of the recording.
#pragma once

#include "gpuprobe/recording/endings.hpp"
#include "gpuprobe/recording/job.hpp"
#include "gpuprobe/report/waits.hpp"
#include "gpuprobe/util/environment.hpp"
#include "gpuprobe/util/units.hpp"

namespace gpuprobe::recording {

using report::WaitedFor;

/// A position in Recording::stacks, which stands for that frame and all its callers.
using StackId = int;
inline constexpr StackId no_stack = -1;
/// A position in one of the recording's other lists, or none.
inline constexpr int no_entry = -1;

struct Frame {
  /// Empty for native code without a symbol.
  std::string function;
  /// The Python source, or the shared object.
  std::string file;
  int line = 0;
  /// The value of the function's telling variable, such as the module that is being imported.
  std::string subject;

  bool operator==(const Frame&) const = default;

  static void fields(auto& self, auto&& visit) {
    visit("function", self.function, "");
    visit("file", self.file, "");
    visit("line", self.line, "");
    visit("subject", self.subject, "");
  }
};

struct StackNode {
  StackId caller = no_stack;
  int frame = 0;

  static void fields(auto& self, auto&& visit) {
    visit("caller", self.caller, "");
    visit("frame", self.frame, "");
  }
};

/// Why a thread was blocked, and on whom.
struct Wait {
  WaitedFor kind = WaitedFor::unknown;
  /// The file or the peer.
  std::string object;
  /// The process that holds the lock, for people.
  std::string holder;
  /// That process, or the child that is waited for.
  std::optional<int> pid;
  /// What the process at the other end has open, as Channel names it.
  Strings channels;
  /// It waits for any of several descriptors.
  bool event_loop = false;

  auto operator<=>(const Wait&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm

  static void fields(auto& self, auto&& visit) {
    visit("kind", self.kind, "");
    visit("object", self.object, "");
    visit("holder", self.holder, "");
    visit("pid", self.pid, "");
    visit("channels", self.channels, "");
    visit("event_loop", self.event_loop, "");
  }
};

enum class ThreadState { running, blocked, ended };

constexpr auto names_of(ThreadState /*tag*/) { return std::array{"running", "blocked", "ended"}; }

/// What a thread was doing, from `at` up to its next sample.
struct ThreadSample {
  Millis at{};
  /// The CPU time that it used in that stretch.
  Millis cpu{};
  ThreadState state = ThreadState::running;
  StackId python = no_stack;
  /// It stops where the innermost Python frame begins.
  StackId native = no_stack;
  int wait = no_entry;
  /// The time in which it could run and had no core.
  Millis queued{};
  /// How often it went to sleep; 0 if it is running, or that was not counted.
  std::uint32_t sleeps = 0;
  /// Python's garbage collector is at work.
  bool collecting = false;
  /// When the sampler last read it, which is later than the tick that `at` names. It is not stored.
  Millis last_read{};

  static void fields(auto& self, auto&& visit) {
    visit("at_ms", self.at, "");
    visit("cpu_ms", self.cpu, "");
    visit("state", self.state, "");
    visit("python", self.python, "");
    visit("native", self.native, "");
    visit("wait", self.wait, "");
    visit("queued_ms", self.queued, "");
    visit("sleeps", self.sleeps, "");
    visit("collecting", self.collecting, "");
  }
};

/// A wait that has lasted a while, has no time limit, and can be ended only from inside the command.
struct Blockage {
  Millis at{};
  /// When the thread next ran.
  std::optional<Millis> until;
  /// For a lock in memory: a name that is the same for all its waiters, and whether processes share it.
  std::string lock;
  bool shared = false;
  /// The thread that holds a mutex, or that it waits to join.
  std::optional<int> owner;
  bool joins = false;
  /// The processes that hold a file's lock, or the other end of a pipe or socket.
  std::vector<int> wakers;
  bool writes = false;

  static void fields(auto& self, auto&& visit) {
    visit("at_ms", self.at, "");
    visit("until_ms", self.until, "");
    visit("lock", self.lock, "");
    visit("shared", self.shared, "");
    visit("owner", self.owner, "");
    visit("joins", self.joins, "");
    visit("wakers", self.wakers, "");
    visit("writes", self.writes, "");
  }
};

struct Thread {
  int tid = 0;
  std::vector<ThreadSample> samples;
  /// The last few, the oldest first.
  std::vector<Blockage> blockages;

  static void fields(auto& self, auto&& visit) {
    visit("tid", self.tid, "");
    visit("samples", self.samples, "");
    visit("blockages", self.blockages, "");
  }
};

struct Interval {
  Millis start{};
  Millis end{};

  [[nodiscard]] bool holds(Millis time) const { return start <= time && time < end; }

  static void fields(auto& self, auto&& visit) {
    visit("start_ms", self.start, "");
    visit("end_ms", self.end, "");
  }
};

/// Bytes that a process took from a large file in a stretch of time.
struct FileRead {
  std::string file;
  /// 0 if it read through a mapping, which does not show the thread.
  int tid = 0;
  Millis start{};
  Millis end{};
  std::uint64_t bytes = 0;
  /// The part that the page cache did not have.
  std::uint64_t disk_bytes = 0;
  /// False for a library, whose pages are noted only while the process waits for pages.
  bool data = true;
  /// The size of the file; 0 if it is not known.
  std::uint64_t file_bytes = 0;

  static void fields(auto& self, auto&& visit) {
    visit("file", self.file, "");
    visit("tid", self.tid, "");
    visit("start_ms", self.start, "");
    visit("end_ms", self.end, "");
    visit("bytes", self.bytes, "");
    visit("disk_bytes", self.disk_bytes, "");
    visit("data", self.data, "");
    visit("file_bytes", self.file_bytes, "");
  }
};

/// A program that a process was seen to run.
struct Execution {
  std::string program;
  /// The first few, with secrets masked.
  Strings arguments;
  Millis start{};
  Millis end{};
  bool loaded_driver = false;
  /// It is a copy of its parent that has not called exec.
  bool forked = false;

  static void fields(auto& self, auto&& visit) {
    visit("program", self.program, "");
    visit("arguments", self.arguments, "");
    visit("start_ms", self.start, "");
    visit("end_ms", self.end, "");
    visit("loaded_driver", self.loaded_driver, "");
    visit("forked", self.forked, "");
  }
};

/// A pipe or socket that a process had open, and that some thread waited for.
struct Channel {
  /// "pipe:[INODE]", "socket:[INODE]" or the path of a FIFO.
  std::string name;
  Interval open;

  static void fields(auto& self, auto&& visit) {
    visit("name", self.name, "");
    visit("open", self.open, "");
  }
};

/// How a process ended.
struct Exit {
  int status = 0;
  std::optional<int> signal;

  [[nodiscard]] bool failed() const { return status != 0 || signal; }

  static void fields(auto& self, auto&& visit) {
    visit("status", self.status, "");
    visit("signal", self.signal, "");
  }
};

struct Process {
  int pid = 0;
  int parent = no_entry;
  Millis start{};
  Millis end{};
  std::vector<Execution> executions;
  /// The variables that bear on start-up, as they last were.
  Environment environment;
  std::string directory;
  /// The objects that LD_PRELOAD or /etc/ld.so.preload brought in.
  Strings preloaded;
  /// The version of CPython, if it ran one that gpuprobe can read.
  std::optional<std::string> python;
  bool unknown_python = false;
  /// The main thread comes first.
  std::vector<Thread> threads;
  std::vector<FileRead> reads;
  /// When it kept launching kernels.
  std::vector<Interval> launching;
  std::vector<Channel> channels;
  /// Its number in its own pid namespace, if that is not gpuprobe's.
  std::optional<int> inner_pid;
  /// A position in Recording::places: where it last ran.
  int place = 0;
  /// Nothing if it outlived the recording, or if its end was not seen.
  std::optional<Exit> exit;
  /// When it was first seen to have taken a fatal signal. A core dump can put its end minutes later.
  std::optional<Millis> dying_since;
  /// Kept only if neither it nor the start succeeded.
  std::optional<LastWords> last_words;
  std::optional<JobFacts> job;
  /// When it kept reading or writing, or its memory kept growing.
  std::vector<Interval> moving_data;

  /// The program that it ran at that time; null if it never was seen.
  [[nodiscard]] const Execution* execution_at(Millis time) const;

  static void fields(auto& self, auto&& visit) {
    visit("pid", self.pid, "");
    visit("parent", self.parent, "");
    visit("start_ms", self.start, "");
    visit("end_ms", self.end, "");
    visit("executions", self.executions, "");
    visit("environment", self.environment, "");
    visit("directory", self.directory, "");
    visit("preloaded", self.preloaded, "");
    visit("python", self.python, "");
    visit("unknown_python", self.unknown_python, "");
    visit("threads", self.threads, "");
    visit("reads", self.reads, "");
    visit("launching", self.launching, "");
    visit("channels", self.channels, "");
    visit("inner_pid", self.inner_pid, "");
    visit("place", self.place, "");
    visit("exit", self.exit, "");
    visit("dying_since_ms", self.dying_since, "");
    visit("last_words", self.last_words, "");
    visit("job", self.job, "");
    visit("moving_data", self.moving_data, "");
  }
};

/// Calls `visit` with each sample of a thread that has not ended, and the time at which the sample ends.
template <class Visit>
void for_each_sample(const Thread& thread, Millis wall, Visit visit) {
  for (std::size_t at = 0; at < thread.samples.size(); ++at) {
    const ThreadSample& sample = thread.samples[at];
    const Millis end = std::min(at + 1 < thread.samples.size() ? thread.samples[at + 1].at : wall, wall);
    if (sample.state != ThreadState::ended && sample.at < end) {
      visit(sample, end);
    }
  }
}

}  // namespace gpuprobe::recording

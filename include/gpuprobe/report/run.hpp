#pragma once

#include "gpuprobe/report/container.hpp"
#include "gpuprobe/report/failure.hpp"
#include "gpuprobe/report/gpu.hpp"
#include "gpuprobe/report/hang.hpp"
#include "gpuprobe/report/limits.hpp"
#include "gpuprobe/report/profile.hpp"
#include "gpuprobe/report/start_trials.hpp"
#include "gpuprobe/util/environment.hpp"
#include "gpuprobe/util/text.hpp"

// What `gpuprobe run` saw. Points in time count from the moment that the command was started.
namespace gpuprobe::report {

struct Share {
  PhaseName phase;
  Millis startup{};
  Millis total{};

  static void fields(auto& self, auto&& visit) {
    visit("phase", self.phase, "The phase.");
    visit("startup_ms", self.startup, "Its part of the wall-clock time up to the first finished kernel.");
    visit("total_ms", self.total, "Its part of the whole run. Each moment belongs to one phase.");
  }
};

struct Span {
  PhaseName phase;
  std::string name;
  int pid = 0;
  int tid = 0;
  Millis start{};
  Millis duration{};

  static void fields(auto& self, auto&& visit) {
    visit("phase", self.phase, "The phase.");
    visit("name", self.name, "The call, library or program.");
    visit("pid", self.pid, "Process; 0 for the command as a whole.");
    visit("tid", self.tid, "Thread.");
    visit("start_ms", self.start, "When it began.");
    visit("duration_ms", self.duration, "How long it took.");
  }
};

struct TracedProcess {
  int pid = 0;
  std::string program;
  Millis start{};
  Millis end{};
  std::optional<int> forked_from;

  static void fields(auto& self, auto&& visit) {
    visit("pid", self.pid, "Process; it comes again after each exec.");
    visit("program", self.program, "Its executable.");
    visit("start_ms", self.start, "When it began.");
    visit("end_ms", self.end, "When it was last seen.");
    visit("forked_from", self.forked_from, "The process that it is a copy of, if it did not exec.");
  }
};

struct Context {
  int pid = 0;
  int gpu = 0;
  Millis start{};
  Millis duration{};
  std::optional<std::uint64_t> memory_bytes;
  std::optional<std::string> creator;
  std::string call;
  bool used = false;
  bool needless = false;
  std::optional<std::uint64_t> allocated_bytes;

  static void fields(auto& self, auto&& visit) {
    visit("pid", self.pid, "The process.");
    visit("gpu", self.gpu, "Index of the GPU.");
    visit("start_ms", self.start, "When it was made.");
    visit("duration_ms", self.duration, "How long that took.");
    visit("memory_bytes", self.memory_bytes,
          "An estimate: an empty context on that GPU, measured after the run.");
    visit("creator", self.creator, "The nearest caller outside the driver and the runtime.");
    visit("call", self.call, "The call that made it.", vocabulary);
    visit("used", self.used, "Whether it ever saw an allocation, a copy or a launch.");
    visit("needless", self.needless,
          "Whether it did next to nothing, in a process that worked on another GPU.", added);
    visit("allocated_bytes", self.allocated_bytes, "What was allocated in it; null if that was much.");
  }
};

struct Compilation {
  enum class Kind { ptx_jit, library, child };
  friend constexpr auto names_of(Kind /*tag*/) { return std::array{"ptx_jit", "library", "child"}; }

  Kind kind = Kind::ptx_jit;
  std::optional<std::string> source;
  Strings candidates;
  std::optional<std::string> call;
  std::uint64_t count = 0;
  Millis time{};

  static void fields(auto& self, auto&& visit) {
    visit("kind", self.kind, "The driver's JIT, a compiler library such as NVRTC, or a compiler process.");
    visit("source", self.source, "The file whose PTX was compiled, or the compiler's name; null if unknown.");
    visit("candidates", self.candidates, "The loaded files that need JIT, where the source is unknown.");
    visit("call", self.call, "The call that waited longest for it.", vocabulary);
    visit("count", self.count, "Modules, calls or processes.");
    visit("time_ms", self.time, "Wall-clock time; overlaps count once.");
  }
};

struct HostObject {
  std::string path;
  Millis cpu{};
  Millis waiting{};
  Millis wall{};

  static void fields(auto& self, auto&& visit) {
    visit("path", self.path, "An executable or shared object.");
    visit("cpu_ms", self.cpu, "Sampled CPU time in it during start-up, over all threads.");
    visit("waiting_ms", self.waiting, "Sampled time for which the command was blocked in a call from it.");
    visit("wall_ms", self.wall, "Its part of the wall clock: threads that ran at once share their time.");
  }
};

struct Launches {
  std::uint64_t count = 0;
  std::uint64_t kernels = 0;
  std::optional<Millis> first_total;
  std::optional<Millis> first_median;
  std::optional<Millis> steady_median;

  static void fields(auto& self, auto&& visit) {
    visit("count", self.count, "Launches; threads that launch at the same instant can be counted as one.");
    visit("kernels", self.kernels, "Distinct kernels that were timed, in each process.");
    visit("first_total_ms", self.first_total, "Time in each kernel's first launch call, summed.");
    visit("first_median_ms", self.first_median, "The median of those calls.");
    visit("steady_median_ms", self.steady_median, "The median of a sample of later launch calls.");
  }
};

struct CallError {
  std::string call;
  cuda::ErrorCode code{};
  int pid = 0;
  std::uint64_t count = 0;
  bool after_fork = false;

  static void fields(auto& self, auto&& visit) {
    visit("call", self.call, "The driver call.", vocabulary);
    visit("code", self.code, "CUDA's error number.");
    visit("pid", self.pid, "The first process that got it.");
    visit("count", self.count, "How often it was seen.");
    visit("after_fork", self.after_fork, "Whether that process was forked after cuInit.");
  }
};

enum class Ending { exited, killed, until };
constexpr auto names_of(Ending /*tag*/) { return std::array{"exited", "killed", "until"}; }

/// One start of the command.
struct Start {
  Ending ending = Ending::exited;
  int exit_status = 0;
  std::optional<int> signal;
  Millis wall{};
  std::optional<Millis> ready;
  bool kept_running = false;
  std::optional<ContainerStart> container;
  std::optional<Millis> first_kernel;
  bool kernel_awaited = false;
  bool cuda_seen = false;
  std::optional<std::string> last_activity;
  std::vector<Share> shares;
  std::vector<Context> contexts;
  std::vector<Compilation> compilations;
  std::uint64_t cache_hits = 0;
  std::uint64_t cache_stores = 0;
  std::vector<HostObject> host_objects;
  Launches launches;
  std::uint64_t pinned_bytes = 0;
  std::vector<CallError> errors;
  Strings blind_spots;
  std::vector<TracedProcess> processes;
  std::vector<Span> spans;
  std::optional<Profile> profile;
  std::optional<StartFailure> failure;
  Limits limits;
  std::optional<Distributed> distributed;
  Extensible<Liveness> liveness = Liveness::unknown;
  std::optional<Hang> hang;
  std::vector<StuckThread> threads;

  /// The time that the profile explains.
  [[nodiscard]] Millis explained() const { return ready.value_or(wall); }
  /// The time that the shares count as start-up.
  [[nodiscard]] Millis startup() const { return first_kernel.value_or(wall); }

  static void fields(auto& self, auto&& visit) {
    visit("ending", self.ending, "It exited, a signal killed it, or --until was reached.");
    visit("exit_status", self.exit_status, "As a shell gives it; 0 after --until.");
    visit("signal", self.signal, "The signal that killed it.");
    visit("wall_ms", self.wall, "From exec to the end.");
    visit("ready_ms", self.ready,
          "From exec to the ready condition, or to the end if none was given; null if it was never met.");
    visit("kept_running", self.kept_running, "It was left running, and not stopped, at --until.", added);
    visit("container", self.container, "If it was followed into one; times then count from the pull.");
    visit("first_kernel_ms", self.first_kernel, "When the first kernel was known to have finished.");
    visit("kernel_awaited", self.kernel_awaited,
          "If false, no wait was seen and that time is the launch's return.");
    visit("cuda_seen", self.cuda_seen, "Whether any driver call was seen.");
    visit("last_activity", self.last_activity,
          "What it was doing, if it was cut short other than at its first kernel.");
    visit("shares", self.shares, "Where the wall-clock time went.");
    visit("contexts", self.contexts, "Every context that was made.");
    visit("compilations", self.compilations, "Compilation, longest first.");
    visit("cache_hits", self.cache_hits,
          "Entries that the driver read from its JIT cache and had not just written.");
    visit("cache_stores", self.cache_stores, "Entries that it wrote.");
    visit("host_objects", self.host_objects, "Where host time went, most first.");
    visit("launches", self.launches, "First and steady kernel launches.");
    visit("pinned_bytes", self.pinned_bytes, "Host memory pinned by the calls that were timed.");
    visit("errors", self.errors, "Driver errors that can explain a failed start.");
    visit("blind_spots", self.blind_spots, "What could not be traced, and why.");
    visit("processes", self.processes, "The processes that were traced.");
    visit("spans", self.spans, "The timeline; the longest spans, if there are very many.");
    visit("profile", self.profile, "Why it took that long to be ready; null in format 1.0.");
    visit("failure", self.failure, "The first death, if the start failed of one.");
    visit("limits", self.limits, "The limits that it ran into.", added);
    visit("distributed", self.distributed, "Its ranks and their rendezvous; null unless it is such a job.");
    visit("liveness", self.liveness,
          "At the end: working, serving (it waited for clients), waiting or unknown.", added);
    visit("hang", self.hang, "What it was stuck on, if it had stopped making progress when it ended.");
    visit("threads", self.threads, "The stacks of the threads that matter, after a hang and with --pid.",
          added);
  }
};

struct Run {
  Strings command;
  bool cold = false;
  std::vector<Start> starts;
  std::optional<StartTrials> what_if;
  std::optional<Environment> settings;

  static void fields(auto& self, auto&& visit) {
    visit("command", self.command, "The command.");
    visit("cold", self.cold, "Whether its first start had empty private caches.");
    visit("starts", self.starts, "One entry for each start; with --what-if, only the baseline.");
    visit("what_if", self.what_if, "From --what-if.");
    visit("settings", self.settings,
          "The variables of caches and other remedies that it was given; null if not recorded.", added);
  }
};

}  // namespace gpuprobe::report

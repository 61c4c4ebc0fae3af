#include "gpuprobe/cli/topics.hpp"
#include "gpuprobe/inject/log_format.hpp"
#include "gpuprobe/record/memory_map.hpp"
#include "gpuprobe/record/sampler.hpp"
#include "gpuprobe/report/thresholds.hpp"

namespace gpuprobe::cli {
namespace {

Topic ready_topic() {
  using namespace report::thresholds;
  return {"ready",
          "When a start is ready, and how it is stopped",
          {
              {"Output",
               "`--until` and `--mark` take PCRE2 patterns, as `grep -P` does, and match the bytes of a line "
               "on stdout or stderr. The output then passes through gpuprobe, by a pseudo-terminal if it "
               "goes to a terminal."},
              {"Ports and URLs",
               "`--until-port` makes no connection. `--until-http` waits for a status from 200 to 299. Like "
               "a Kubernetes probe, it does not check certificates. One that answers before the command "
               "starts gives status 2."},
              {"The first kernel", fmt::format("The first wait for the GPU after a launch; or the launch "
                                               "itself, if no wait follows within {}.",
                                               seconds_text(wait_after_launch))},
              {"Launchers",
               "A launcher may exit with status 0 and leave its server running. gpuprobe goes on waiting for "
               "the condition."},
              {"Stopping",
               fmt::format("SIGTERM goes to the command first, so that it can end its workers, and then to "
                           "each process that it leaves. After {0} all the rest get SIGTERM. SIGKILL follows "
                           "{0} after the last SIGTERM, and {1} after the first at the latest.",
                           seconds_text(grace_period), seconds_text(2 * grace_period))},
              {"Repeats",
               "`--repeat` ends at a start that fails or is never ready. With `--cold`, later starts reuse "
               "the caches that the first one filled."},
          }};
}

Topic causes_topic() {
  return {
      "causes",
      "How `run` attributes time",
      {
          {"One cause for each moment",
           "gpuprobe follows the command's waits to the thread that holds it up. Work that the start did not "
           "wait for is not counted, so the causes add up to the time to ready."},
          {"Who waits for whom",
           "A thread waits for the child that it polls, the other end of its pipe or socket, the holder of "
           "its lock, or the busiest rank that is not in its barrier. A retry loop waits for the path, lock, "
           "name or peer that it tries. For a sleep or an unknown wait, the busiest thread or child is a "
           "guess; the report says when guesses matter."},
          {"Tasks",
           "The first that fits: PTX JIT; CUDA or NCCL start-up; compiling; reading weights or files; "
           "imports; GPU work; a function or child process; loading libraries; the interpreter."},
          {"Waits",
           "Waiting for the network, a lock, a path or other ranks is a cause of its own. Storage, sleep, "
           "garbage collection and waiting for a core are parts of the task; `causes[].waited` has them."},
          {"Functions",
           "Time goes to the innermost function of your own code. In an installed server, it goes to the "
           "innermost function outside the standard library. Small functions are listed under the call that "
           "they share."},
          {"Imports",
           "An import is late if it happens inside a function or after CUDA has started. A worker repeats "
           "imports if most of its import time goes to packages that its parent imported too."},
          {"Weights", fmt::format("A file from {} is weights if it is copied to the GPU or has an ending "
                                  "such as .safetensors. It counts once, however many ranks read it. Copies "
                                  "from a mapped file are exact; otherwise those nearest in time are taken.",
                                  format_bytes(record::large_file_bytes))},
          {"PTX JIT",
           "PTX belongs to the file that holds the loaded image, that the driver's stack points into, or "
           "that alone needs JIT. Otherwise the candidates are listed."},
          {"Phases",
           "`--budget` and `diff` group the same moments by the first of: JIT or compilation; the innermost "
           "traced call; waiting; the loader or the driver; host work."},
      }};
}

Topic deaths_topic() {
  using namespace report::thresholds;
  return {"deaths",
          "How `run` finds the first death",
          {
              {"Among ranks",
               "The earliest failure. A rank that only lost a peer, or that the launcher stopped, comes "
               "after the others. A rank that exits with status 0 counts if the others then lose a peer or "
               "are left waiting."},
              {"Parent and child",
               fmt::format("The child, if the parent then failed or was left waiting. Not the child, if the "
                           "parent worked on for over {} or failed with an error of its own.",
                           seconds_text(time_to_fail))},
              {"The last error",
               fmt::format("The last Python or C++ exception, or else the last lines, in the last {} that "
                           "the process wrote to stderr. A traceback that goes to a file or pipe counts too. "
                           "It does not count if the process ran on for over {}, apart from its exit or core "
                           "dump. Go, Rust and static programs bypass glibc, so theirs is not seen.",
                           format_bytes(inject::error_ring_size), seconds_text(time_to_fail))},
              {"Exit statuses",
               "They come from the parent's waitpid, from the zombie, or from Linux 6.15 on from a pidfd. If "
               "all three miss it, the status is unknown."},
              {"Failed CUDA calls",
               fmt::format("One is the cause only if the last error quotes it, or if no GPU work followed "
                           "and the process named CUDA or ended within {} without another reason. Healthy "
                           "NCCL and PyTorch get errors too.",
                           seconds_text(time_to_give_up))},
              {"Limits",
               "A limit is blamed only if the first death followed from it. Cgroups and free space are "
               "polled, and network file systems are not asked. A disk that fills and empties between two "
               "polls gives `process-died`."},
              {"GPU memory",
               "NVML is asked only after the start, since it would do a slow part of cuInit for the program. "
               "In a container it may give the host's pids; the report then says so."},
          }};
}

Topic sampling_topic() {
  return {
      "sampling",
      "How `run` samples and traces",
      {
          {"Sampling", fmt::format("Every thread, running or blocked, is sampled from outside every {:g} ms. "
                                   "Long runs and busy samplers get a longer period. gpuprobe sends no "
                                   "signal and does not use ptrace, so debuggers and strace work under it.",
                                   record::usual_period.count())},
          {"Sources",
           "/proc for processes, threads and system calls; sock_diag for Unix sockets; process_vm_readv for "
           "Python stacks and blocked threads; perf_event_open for the native stacks of running threads; "
           ".eh_frame and symbol tables for names."},
          {"Tracing",
           "A small library, loaded through LD_AUDIT, times calls to the driver and the compilers. It writes "
           "to shared memory, so a killed process loses nothing. It also counts the tries of a retry loop. A "
           "loop that spins on memory without sched_yield looks like work."},
          {"Limits", fmt::format("The log holds {} records, and the report says if it filled. Each process "
                                 "times its first {} allocations, copies and waits of each kind, {} further "
                                 "large uploads, and {} launches of each kernel.",
                                 inject::record_capacity, inject::timed_transfers,
                                 inject::timed_large_uploads, inject::timed_launches_per_kernel)},
          {"Address space",
           "The tracer adds under 2 MiB to a small program, which `ulimit -v` and mlockall count. A process "
           "with no room for more of the log carries on, and the report says that calls are missing."},
          {"Old glibc",
           "Before 2.35, the loader slows calls between libraries under any LD_AUDIT library, and hides "
           "those bound with RTLD_NOW. The tracer then patches symbol tables through /proc/self/mem. On "
           "AArch64 such a loader corrupts calls, so the command runs without the tracer."},
          {"PID namespaces",
           "A process in its own PID namespace is reported by its outer pid, and is only sampled if it also "
           "mounts its own /proc. gpuprobe itself needs the /proc of its own namespace."},
          {"Processes that outlive gpuprobe",
           "They are no longer traced. If their output went through gpuprobe, a small process stays to pass "
           "it on."},
          {"valgrind",
           "gpuprobe puts `--run-libc-freeres=no` into VALGRIND_OPTS, since valgrind otherwise reports "
           "invalid frees under any LD_AUDIT library."},
      }};
}

}  // namespace

std::vector<Topic> run_topics() { return {ready_topic(), causes_topic(), deaths_topic(), sampling_topic()}; }

}  // namespace gpuprobe::cli

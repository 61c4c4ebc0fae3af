// The findings about a program under `run`.
#include "gpuprobe/report/catalogue_topics.hpp"
#include "gpuprobe/report/thresholds.hpp"

namespace gpuprobe::report {

std::vector<FindingInfo> run_catalogue() {
  using enum Severity;
  using namespace thresholds;
  return {
      {Code::not_ready, "not-ready", error, "The command never became ready",
       "The condition of --until, --until-port or --until-http was not met before the command ended or its "
       "time ran out.",
       "Check the condition against what the command prints or serves. The rest of the report says what it "
       "did meanwhile."},
      {Code::slow_import, "slow-import", info, "Python imports take long",
       fmt::format("Imports took at least {} and {} of the time to ready. It is a warning from {}.",
                   seconds_text(notable_time), share_text(notable_share), seconds_text(long_host_time)),
       "Import a package where it is first needed, or not at all. Uninstall the optional packages that a "
       "library imports only because they are there."},
      {Code::repeated_imports, "repeated-imports", info, "Workers repeat the imports",
       fmt::format("Worker processes repeated their parent's imports, and the start waited for that. It is a "
                   "warning from {}.",
                   seconds_text(long_wait)),
       "Start workers with fork before CUDA starts, or with forkserver and "
       "`multiprocessing.set_forkserver_preload`, and keep them: `persistent_workers=True` for a "
       "DataLoader."},
      {Code::no_bytecode, "no-bytecode", info, "Python modules have no .pyc files",
       fmt::format("Python compiled imported modules that have no usable .pyc files. It is a warning from "
                   "{}. `scan` reports {} such modules or more, and warns from {} in an image.",
                   seconds_text(long_wait), modules_worth_a_note, modules_worth_a_warning),
       "Compile them when the image or environment is built. uv does so only with UV_COMPILE_BYTECODE=1, and "
       "pip not with --no-compile."},
      {Code::garbage_collection, "garbage-collection", info, "Python collects garbage during imports",
       fmt::format("Imports create many long-lived objects, and Python's garbage collector scans them again "
                   "and again. That took at least {} and {} of the time to ready.",
                   seconds_text(notable_time), share_text(notable_share)),
       "Call `gc.disable()` before the imports, and `gc.freeze()` and `gc.enable()` after them."},
      {Code::cpu_wait, "cpu-wait", info, "The start waits for a core",
       fmt::format("The thread that delayed the start was runnable but had no CPU core, for at least {} and "
                   "{} of the time to ready.",
                   seconds_text(notable_time), share_text(notable_starved_share)),
       "Give it more cores, or run fewer other programs. Its own threads count too."},
      {Code::slow_function, "slow-function", info, "A function takes long",
       fmt::format("The program worked or slept in one function for at least {} and {} of the time to ready. "
                   "It is a warning from {}.",
                   seconds_text(notable_time), share_text(notable_share), seconds_text(long_host_time)),
       "Keep its result between starts, or move it past the point where the program is ready."},
      {Code::slow_storage, "slow-storage", info, "The start waits for storage",
       fmt::format(
           "Threads were blocked on files, in reads or in page faults on a mapping. It is a warning from {}.",
           seconds_text(long_wait)),
       "Keep the files on a fast local disk."},
      {Code::network_wait, "network-wait", info, "The start waits for the network",
       fmt::format("The start was blocked on a connection to something outside the command, or on a DNS "
                   "lookup, or kept retrying one. It is a warning from {}.",
                   seconds_text(long_wait)),
       "Fetch what it needs beforehand, or make the peer reachable."},
      {Code::lock_wait, "lock-wait", info, "The start waits for a lock",
       fmt::format(
           "The start waited for a file lock, for a lock file to be removed, or inside a preloaded library "
           "that wraps the driver. It is a warning from {}, and always for a stale lock file.",
           seconds_text(long_wait)),
       "End the process that holds the lock, or give each start a lock of its own."},
      {Code::late_rank, "late-rank", info, "A rank delays the others",
       fmt::format(
           "Most ranks waited for this one, or had finished, for at least {}. It is a warning from {}.",
           seconds_text(notable_lateness), seconds_text(long_wait)),
       "Find the work that only this rank does. Split it among the ranks, or do it beforehand."},
      {Code::framework_cache, "framework-cache", info, "A framework's cache did not help",
       fmt::format("A compiler's cache missed, is off, cannot be written or is on a network file system. "
                   "It missed if its compiler worked afresh for {}; new files count only where the stacks "
                   "say nothing. Any directory with \"cache\" in its path counts if a compiler writes there. "
                   "It is a warning from {} of compilation, unless a later start will find the cache; and "
                   "always on a network file system, or if --cold could not empty it.",
                   thresholds::seconds_text(thresholds::notable_compilation),
                   thresholds::seconds_text(thresholds::long_compilation)),
       "Keep the cache on a local disk or a volume that outlives the container."},
      {Code::server_setting, "server-setting", info, "A server has a setting that shortens its start",
       fmt::format(
           "vLLM or SGLang spent {} or more on work that one of its own settings removes. A setting that "
           "costs throughput or safety needs {} of the start too, and is listed apart with its cost.",
           thresholds::seconds_text(thresholds::notable_time),
           thresholds::share_text(thresholds::notable_share)),
       "Make the setting that the finding names."},
      {Code::sampling_limited, "sampling-limited", info, "Some functions or waits could not be named",
       "The kernel did not let gpuprobe read a process's stacks, or its interpreter is unknown. Times are "
       "still "
       "right. It is a warning when no stack could be read.",
       "Allow what the evidence names, and run again."},
      {Code::stray_context, "stray-context", warning, "Contexts that do no work",
       fmt::format("A process created a context on a GPU and never allocated, copied or launched there. Or "
                   "it used at most {} and {} operations there, while it worked on another GPU. Each context "
                   "takes time and GPU memory.",
                   format_bytes(few_bytes), few_operations),
       "Give each process only its own GPU with CUDA_VISIBLE_DEVICES, or select the device before the "
       "library that makes the contexts starts."},
      {Code::runtime_compile, "runtime-compile", warning, "Code is compiled at run time",
       fmt::format(
           "A framework's or language's compiler, NVRTC, nvJitLink, NVVM or a compiler process ran. It is a "
           "warning from {}, or from {} if it takes longer than the GPU's work; otherwise info.",
           seconds_text(long_compilation), seconds_text(notable_compilation)),
       "Keep the framework's kernel cache between runs, and leave the first call out of any timing."},
      {Code::host_startup, "host-startup", info, "Start-up is spent on the host",
       fmt::format("At least {}, and most of the time up to the first kernel, went to host work, library "
                   "loading and waiting, and no other finding names a cause. It is a warning from {}.",
                   seconds_text(notable_cpu_time), seconds_text(long_host_time)),
       "No CUDA setting shortens that part. The time table says where it went."},
      {Code::library_warmup, "library-warmup", info, "A CUDA library is warming up",
       fmt::format("A CUDA library used {} or more of CPU time during start-up without compiling PTX, as "
                   "when it chooses algorithms.",
                   seconds_text(notable_cpu_time)),
       "Turn off autotuning or keep its results, and create library handles once."},
      {Code::slow_pinning, "slow-pinning", info, "Pinning host memory takes long",
       fmt::format("Allocating or registering pinned memory took {} or more.", seconds_text(notable_time)),
       "Pin less, or pin it in the background after start-up."},
      {Code::fork_after_init, "fork-after-init", error, "CUDA was used in a child forked after cuInit",
       "A forked child cannot use its parent's driver state, and gets error 3. It is a warning if the "
       "command succeeded anyway.",
       "Fork before the first CUDA call, or start children with exec, such as Python's `spawn` method."},
      {Code::trace_incomplete, "trace-incomplete", warning, "Part of the command could not be traced",
       "CUDA activity may have been missed, so an empty result proves nothing.",
       "Run gpuprobe directly on the GPU program, where it runs and as its user. For a static or musl "
       "program, use `gpuprobe init FILE` on its binaries."},
      {Code::no_cuda_activity, "no-cuda-activity", info, "No CUDA call was seen",
       "The traced processes never called the driver. That says nothing about the GPU, or about work handed "
       "to a daemon or another machine.",
       "If the program should use the GPU, check that with `gpuprobe init`."},
      {Code::command_failed, "command-failed", info, "The command did not succeed",
       "The report covers the time up to its end, and gpuprobe passes on its status.",
       "See the first error above."},
      {Code::process_died, "process-died", error, "A process died, and the start with it",
       "It is the first process whose failure was not survived: the command, a rank, or a child whose parent "
       "then failed or was left waiting. `gpuprobe explain deaths` has the rules.",
       "Fix that process's error. The other failures follow from it."},
      {Code::stopped_from_outside, "stopped-from-outside", error, "A signal from outside stopped the start",
       fmt::format("SIGTERM or SIGHUP came before the start was ready, and no process of the command sent "
                   "it. Probes and schedulers do that when their time is up. The start was making progress "
                   "if it worked or read files in {} of its last {}.",
                   share_text(progress_share), seconds_text(last_stretch)),
       "Allow it more time, or make it start faster."},
  };
}

}  // namespace gpuprobe::report

// The findings about limits that a program under `run` ran into.
#include "gpuprobe/report/catalogue_topics.hpp"
#include "gpuprobe/report/thresholds.hpp"

namespace gpuprobe::report {

std::vector<FindingInfo> limits_catalogue() {
  using enum Severity;
  using namespace thresholds;
  return {
      {Code::memory_limit, "memory-limit", error, "A process was killed for lack of memory",
       fmt::format(
           "The kernel's count of OOM kills rose, and a process of the command died of SIGKILL. The limit is "
           "that of its cgroup or of one above it, or else the machine's memory. It is a warning if the "
           "command "
           "did not fail of that. A report that was written at {} of the limit has this finding too.",
           share_text(nearly_full)),
       "Raise the limit, or use less memory."},
      {Code::gpu_out_of_memory, "gpu-out-of-memory", error, "The GPU has too little free memory",
       fmt::format("The process that died first had an allocation or a context refused with error 2 and did "
                   "not recover, "
                   "or its last error says that GPU memory is short. Other processes are named as the cause "
                   "if they hold "
                   "what was lacking and {} of the GPU; {} where the request is not known.",
                   share_text(notable_gpu_share), share_text(large_gpu_share)),
       "End what else holds the memory, or ask for less."},
      {Code::gpu_exclusive, "gpu-exclusive", error, "The GPU is in exclusive compute mode",
       "A context was refused with error 46, and NVML shows a compute mode other than the default.",
       "End the process that has the GPU, or set the default mode as root: `nvidia-smi -c 0`."},
      {Code::shm_full, "shm-full", error, "/dev/shm is full",
       "The process that died first was refused space in /dev/shm, or died of SIGBUS while files there were "
       "larger than the space for them. The space is often free again afterwards. A small /dev/shm alone is "
       "not reported.",
       "Give the container a larger /dev/shm."},
      {Code::disk_full, "disk-full", error, "A file system is full",
       fmt::format("The process that died first got ENOSPC, or its last error says so and a file system was "
                   "full within {} of that.",
                   seconds_text(time_to_report_shortage)),
       "Free space there, or move the cache or the temporary files to a larger file system."},
      {Code::limit_reached, "limit-reached", error, "A limit on threads, files or locked memory was reached",
       fmt::format("The process that died first ran into pids.max, RLIMIT_NPROC, RLIMIT_AS, RLIMIT_NOFILE or "
                   "RLIMIT_MEMLOCK. Its last error says so, or it failed within {} of the refusal and wrote "
                   "no error.",
                   seconds_text(time_to_fail)),
       "Raise the limit."},
      {Code::cpu_throttled, "cpu-throttled", warning, "A CPU quota throttles the start",
       fmt::format("The cgroup used up its CPU quota, and was throttled for at least {} and {} of the time "
                   "to ready. It is a warning if at least {} threads, and twice as many as the quota has "
                   "CPUs, wanted to run at once; otherwise info.",
                   seconds_text(notable_time), share_text(notable_starved_share), smallest_pool),
       "Size the thread pools for the quota with OMP_NUM_THREADS, or raise the quota."},
  };
}

}  // namespace gpuprobe::report

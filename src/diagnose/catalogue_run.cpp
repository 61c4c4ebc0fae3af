// The findings about a program under `run`.
#include "gpuprobe/diagnose/catalogue_topics.hpp"

namespace gpuprobe::diagnose {

std::vector<FindingInfo> run_catalogue() {
  using enum Severity;
  return {
      {"stray-context", warning, "Contexts that never did work",
       "A process made a context on a GPU and never allocated, copied or launched there. Each takes time and "
       "holds GPU memory.",
       "Give each process only its own GPU with CUDA_VISIBLE_DEVICES, or select the device before the "
       "library that makes the contexts starts."},
      {"runtime-compile", warning, "Code is compiled at run time",
       "NVRTC, nvJitLink, NVVM or a compiler process ran. It is a warning from 1 s, or when it takes longer "
       "than the GPU's work and 100 ms; otherwise info.",
       "Keep the framework's kernel cache between runs, and leave the first call out of any timing."},
      {"host-startup", info, "Start-up is spent on the host",
       "At least 1 s, and most of start-up, went to host work, library loading and waiting. It is a warning "
       "from 10 s.",
       "Look into the objects named: their CPU time with a profiler, their waiting with strace. No CUDA "
       "setting will help."},
      {"library-warmup", info, "A CUDA library is warming up",
       "A CUDA library used 1 s or more of CPU time during start-up without compiling PTX, as when it "
       "chooses algorithms.",
       "Turn off autotuning or keep its results, and create library handles once."},
      {"slow-pinning", info, "Pinning host memory takes long",
       "Allocating or registering pinned memory took 500 ms or more.",
       "Pin less, or pin it in the background after start-up."},
      {"fork-after-init", error, "CUDA was used in a child forked after cuInit",
       "A forked child cannot use its parent's driver state, and gets error 3. It is a warning if the "
       "command succeeded anyway.",
       "Fork before the first CUDA call, or start children with exec, such as Python's `spawn` method."},
      {"trace-incomplete", warning, "Part of the command could not be traced",
       "CUDA activity may have been missed, so an empty result proves nothing.",
       "Trace a dynamically linked glibc program directly, or use `gpuprobe init FILE` on its binaries."},
      {"no-cuda-activity", info, "No CUDA call was seen",
       "The traced processes never called the driver. That says nothing about the GPU, or about work handed "
       "to a daemon or another machine.",
       "If the program should use the GPU, check that with `gpuprobe init`."},
      {"command-failed", info, "The command did not succeed",
       "The report covers the time up to its end, and gpuprobe passes on its status.",
       "See the command's own output."},

  };
}

}  // namespace gpuprobe::diagnose

#include "gpuprobe/diagnose/catalogue.hpp"

#include "gpuprobe/util/error.hpp"

namespace gpuprobe {
namespace {

using enum Severity;

constexpr auto finding_table = std::to_array<FindingInfo>({
    // Device code
    {"ptx-jit", error, "The driver must compile PTX",
     "A file has no native code for this GPU, so the driver compiles its PTX whenever the JIT cache lacks "
     "the result. It is an "
     "error from 1 s. It is a warning below that, for code that is loaded only on demand, and for objects, "
     "static archives and loose "
     "PTX that were not named themselves.",
     "Use a build with native code for this GPU. Until then, `gpuprobe warm` pays the cost once."},
    {"no-kernel-image", error, "No device code loads on this GPU",
     "The file has neither a cubin nor PTX that fits, so its kernels fail with error 209. It is a warning "
     "for objects, static archives "
     "and loose cubins that were not named themselves, and info for a cubin beside one that fits.",
     "Use a build that targets this GPU."},
    {"ptx-too-new", error, "The PTX is newer than the driver",
     "The driver does not know the PTX's ISA version and fails with error 222; it does not try older PTX in "
     "the same module. It is a "
     "warning if other modules of the file load.",
     "Upgrade the driver, or use a build with native code for this GPU."},
    {"partial-image", info, "Some modules have no code for this GPU",
     "Libraries often hold modules that are meant for other GPUs and are never called on this one.",
     "Nothing, unless the program fails with error 209."},
    {"driver-too-old", warning, "The file was built for a newer driver",
     "Its toolkit belongs to a later major release than the driver supports, so its runtime is likely to "
     "fail with error 35.",
     "Upgrade the driver, or install NVIDIA's forward-compatibility package."},
    {"unreadable-input", error, "Some input could not be read",
     "A file, layer or stream is truncated, corrupt, forbidden or past a limit. What it holds is unknown, so "
     "the exit status is 2 "
     "whatever the gate says.",
     "Fetch or build it again, or leave it out with --exclude."},

    // The JIT cache
    {"jit-cache-disabled", warning, "The JIT cache is off",
     "CUDA_CACHE_DISABLE makes every start compile its PTX again.", "Unset CUDA_CACHE_DISABLE."},
    {"jit-cache-unwritable", warning, "The JIT cache cannot be written",
     "The driver must write the cache's index file even to read from it. If it cannot, every look-up misses "
     "without a message.",
     "Point CUDA_CACHE_PATH at a directory that this user can write, or have its owner run `gpuprobe warm "
     "--shared`."},
    {"jit-cache-no-home", warning, "The JIT cache has no directory",
     "Neither CUDA_CACHE_PATH nor HOME is set, so nothing is kept.",
     "Set CUDA_CACHE_PATH to a writable directory."},
    {"jit-cache-too-small", warning, "The JIT cache is too small",
     "The driver drops old entries to stay within CUDA_CACHE_MAXSIZE, and never keeps one that is larger.",
     "Raise CUDA_CACHE_MAXSIZE. It takes a number of bytes, at most 4294967296."},
    {"jit-cache-ephemeral", warning, "The JIT cache is lost with the container",
     "The cache lies in the container's own file system, so each new container compiles again. It is info "
     "when nothing needs JIT.",
     "Point CUDA_CACHE_PATH at a volume, or bake a warm cache into the image."},
    {"jit-cache-network", warning, "The JIT cache is on a network file system",
     "Each look-up locks the index file, which can stall when many nodes share it. It is info when nothing "
     "needs JIT.",
     "Point CUDA_CACHE_PATH at a local disk."},

    // Variables
    {"jit-forced", warning, "PTX JIT is forced",
     "The driver ignores native code and compiles PTX; modules without PTX do not load.",
     "Unset the variable. It is meant for testing."},
    {"jit-disabled", warning, "PTX JIT is disabled",
     "Modules without native code for the GPU fail with error 223.",
     "Unset the variable, unless every program has native code."},
    {"eager-loading", warning, "Modules are loaded eagerly",
     "Every kernel of every library is loaded with the context, which takes time and GPU memory. It is info "
     "when that is the driver's "
     "own default.",
     "Set CUDA_MODULE_LOADING=LAZY. It needs driver 515 and libraries built with CUDA 11.7 or later."},
    {"misspelt-variable", warning, "A variable is misspelt",
     "Its name nearly matches one of CUDA's, and the driver does not read it.", "Rename it."},
    {"invalid-variable", warning, "A variable has a value that CUDA does not take",
     "The driver ignores or misreads it without a message.", "Correct the value."},
    {"many-work-queues", info, "Extra work queues slow context creation",
     "CUDA_DEVICE_MAX_CONNECTIONS is above its default of 8, and each queue is set up with the context.",
     "Keep it only if the program has that many busy streams. `gpuprobe init --what-if` measures the cost."},

    // Driver and machine
    {"no-driver", error, "There is no NVIDIA driver library", "The loader could not load libcuda.so.1.",
     "Install the NVIDIA driver. A container must be started with GPU access, such as `docker run --gpus "
     "all`."},
    {"stub-driver", error, "The toolkit's stub stands in for the driver",
     "The libcuda that was loaded is meant only for linking; every call returns error 34.",
     "Take the stubs directory out of LD_LIBRARY_PATH and the loader's configuration, and make sure that a "
     "real driver is installed."},
    {"driver-mismatch", error, "libcuda and the kernel module differ",
     "They must be the same version. A driver upgrade without a reboot, or a libcuda copied into an image, "
     "breaks that (error 803).",
     "Reboot after a driver upgrade, and remove any libcuda that the image brings along."},
    {"compat-driver", error, "A forward-compatibility libcuda is in use",
     "It works only on data-centre GPUs and over certain older drivers (errors 803 and 804). It is info when "
     "it works.",
     "If it fails, take the compat directory off the library path, or upgrade the host's driver."},
    {"wsl-wrong-driver", error, "A Linux libcuda hides WSL's",
     "Under WSL only the libcuda in /usr/lib/wsl/lib reaches the GPU.",
     "Remove the Linux driver packages from the distribution, and put /usr/lib/wsl/lib first on the library "
     "path."},
    {"no-gpu", error, "The driver sees no GPU", "libcuda loaded, but it lists no device or cannot open one.",
     "Check CUDA_VISIBLE_DEVICES, the permissions of /dev/nvidia*, and that `nvidia-smi` lists a GPU."},
    {"fabric-not-ready", error, "The NVLink fabric is not ready",
     "On NVSwitch machines CUDA starts only after the fabric manager has (error 802).",
     "Start nvidia-fabricmanager, in the same version as the driver."},
    {"mig-no-instance", error, "MIG is on, with no instance",
     "CUDA cannot use such a GPU. It is a warning when other GPUs work.",
     "Create an instance with `nvidia-smi mig -cgi PROFILE -C`, or turn MIG off."},
    {"mps-unavailable", error, "MPS cannot be used",
     "An MPS daemon is in the way, but it does not serve this user (errors 805 to 809, or a hang).",
     "Run as the daemon's user, or point CUDA_MPS_PIPE_DIRECTORY at an empty directory to bypass it."},
    {"mps-active", info, "An MPS daemon may be serving this user",
     "Contexts made through MPS take a different time and amount of memory.",
     "Nothing, unless you compare with a machine without MPS."},
    {"uvm-fault", error, "The unified memory module may be at fault",
     "cuInit fails with error 3 in a fresh process while NVML works and nvidia_uvm has HMM on. Some kernels "
     "and drivers do not agree on HMM.",
     "Look for nvidia-uvm in the kernel log, then try loading nvidia_uvm with uvm_disable_hmm=1."},
    {"jit-compiler-missing", error, "The driver's PTX compiler is missing",
     "libnvidia-ptxjitcompiler could not be loaded (error 221).",
     "Install the whole driver. A container needs `compute` in NVIDIA_DRIVER_CAPABILITIES."},
    {"runtime-too-new", error, "The runtime needs a newer driver",
     "The libcudart given with --runtime returned error 35 or 36.",
     "Upgrade the driver, or use an older runtime."},
    {"persistence-off", warning, "Persistence mode is off",
     "The driver sets the GPU up again for each process that finds it idle. It is info while driver init "
     "stays under 1 s.",
     "Start nvidia-persistenced, or run `nvidia-smi -pm 1` as root."},
    {"slow-driver-init", info, "Driver init is slow, for no cause that gpuprobe can see",
     "cuInit takes 1 s or more in every run.",
     "Look in the kernel log for NVRM messages, and compare with another node through `gpuprobe diff`."},
    {"many-gpus", info, "Every visible GPU adds to driver init",
     "cuInit was measured to be faster with only one GPU visible.",
     "Give each process only its own GPU with CUDA_VISIBLE_DEVICES."},
    {"gpu-busy", info, "Other processes use the GPU",
     "Driver init is faster than on an idle GPU, and other phases are noisier. It is an error when no "
     "context could be made.",
     "Measure again when the GPU is idle."},
    {"gpu-suspended", info, "The GPU was in runtime suspend", "The first call had to power it up.",
     "Write `on` to the device's power/control file in sysfs, or start nvidia-persistenced."},

    // Measurements that failed
    {"cuda-error", error, "A CUDA call failed",
     "No more specific finding explains the error. For `run` it is a warning if the command succeeded "
     "anyway.",
     "Set CUDA_LOG_FILE=stderr for the driver's own account, and look in the kernel log for Xid messages."},
    {"worker-crashed", error, "A measuring process crashed",
     "It died in the phase named, most likely inside the driver.",
     "Look in the kernel log for Xid messages, and attach this report to the ticket."},
    {"worker-hung", error, "A measuring process hung", "One phase took longer than --timeout.",
     "Raise --timeout if the machine is only slow. Otherwise look in the kernel log for Xid messages."},
    {"wrong-result", error, "The GPU gave a wrong result",
     "A kernel's output or the bytes of a copy did not match.",
     "Take the GPU out of service and run NVIDIA's diagnostics on it."},
    {"over-budget", error, "A phase is over its budget",
     "Its first run or its median is above the --budget limit, or it could not be measured.",
     "See which findings explain the time, or raise the budget."},

    // run
    {"stray-context", warning, "Contexts that never did work",
     "A process made a context on a GPU and never allocated, copied or launched there. Each takes time and "
     "holds GPU memory.",
     "Give each process only its own GPU with CUDA_VISIBLE_DEVICES, or select the device before the library "
     "that makes the contexts starts."},
    {"runtime-compile", warning, "Code is compiled at run time",
     "NVRTC, nvJitLink, NVVM or a compiler process ran. It is a warning from 1 s, or when it takes longer "
     "than the GPU's work and "
     "100 ms; otherwise info.",
     "Keep the framework's kernel cache between runs, and leave the first call out of any timing."},
    {"host-startup", info, "Start-up is spent on the host",
     "At least 1 s, and most of start-up, went to host work, library loading and waiting. It is a warning "
     "from 10 s.",
     "Look into the objects named: their CPU time with a profiler, their waiting with strace. No CUDA "
     "setting will help."},
    {"library-warmup", info, "A CUDA library is warming up",
     "A CUDA library used 1 s or more of CPU time during start-up without compiling PTX, as when it chooses "
     "algorithms.",
     "Turn off autotuning or keep its results, and create library handles once."},
    {"slow-pinning", info, "Pinning host memory takes long",
     "Allocating or registering pinned memory took 500 ms or more.",
     "Pin less, or pin it in the background after start-up."},
    {"fork-after-init", error, "CUDA was used in a child forked after cuInit",
     "A forked child cannot use its parent's driver state, and gets error 3. It is a warning if the command "
     "succeeded anyway.",
     "Fork before the first CUDA call, or start children with exec, such as Python's `spawn` method."},
    {"trace-incomplete", warning, "Part of the command could not be traced",
     "CUDA activity may have been missed, so an empty result proves nothing.",
     "Trace a dynamically linked glibc program directly, or use `gpuprobe init FILE` on its binaries."},
    {"no-cuda-activity", info, "No CUDA call was seen",
     "The traced processes never called the driver. That says nothing about the GPU, or about work handed to "
     "a daemon or another machine.",
     "If the program should use the GPU, check that with `gpuprobe init`."},
    {"command-failed", info, "The command did not succeed",
     "The report covers the time up to its end, and gpuprobe passes on its status.",
     "See the command's own output."},

    // warm
    {"cache-miss", error, "Modules are not in the JIT cache",
     "A fresh process could not load them without compiling.",
     "Run `gpuprobe warm` on the same files, as the same user and with the same cache."},
    {"cache-not-shared", error, "Other users cannot reach the cache",
     "--shared could not open every step of the way to it.",
     "Use --cache with a directory outside any home, and run as the cache's owner."},

    // copy
    {"numa-far", warning, "The process is bound far from its GPU",
     "Its processors or its memory exclude the GPU's NUMA node.", "Bind it to the GPU's node."},
    {"pcie-degraded", warning, "The PCIe link is below its limit",
     "Under load it had fewer lanes or a lower generation than both ends support.",
     "Check the slot, the riser and the firmware's link settings."},

    // diff and fleet
    {"regression", error, "Something got worse",
     "A time grew by more than noise and more than --fail-on-regression, a file's verdict got worse, or a "
     "new error was found. Without "
     "that option it is info.",
     "Start with the changes in setup that the report lists."},
    {"fleet-outlier", warning, "A node is much slower than its peers",
     "One of its phases is far above the median for its GPU model.",
     "Start with what sets the node apart, then compare it with a good one through `gpuprobe diff`."},
    {"broken-report", warning, "A report was skipped",
     "It is cut off, foreign or unreadable, so its node is missing from the result.",
     "Run gpuprobe on that node again."},
});

}  // namespace

std::span<const FindingInfo> catalogue() { return finding_table; }

const FindingInfo& finding_info(std::string_view code) {
  for (const FindingInfo& known : finding_table) {
    if (known.code == code) {
      return known;
    }
  }
  Strings codes;
  for (const FindingInfo& known : finding_table) {
    codes.emplace_back(known.code);
  }
  throw Error("there is no finding '{}'; {}`gpuprobe explain` lists them", code, did_you_mean(code, codes));
}

Finding make_finding(std::string_view code, std::string subject, std::string summary, Strings evidence) {
  const FindingInfo& known = finding_info(code);
  return {std::string(code),  known.severity,      std::move(subject),
          std::move(summary), std::move(evidence), std::string(known.remedy)};
}

}  // namespace gpuprobe

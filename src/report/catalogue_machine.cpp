// The findings about the driver, the machine and measurements that failed.
#include "gpuprobe/report/catalogue_topics.hpp"
#include "gpuprobe/report/thresholds.hpp"
#include "gpuprobe/report/xids.hpp"

namespace gpuprobe::report {
namespace {

std::string unhealthy_gpu_meaning() {
  Strings numbers;
  for (const HardwareXid& xid : hardware_xids) {
    numbers.push_back(std::to_string(xid.number));
  }
  return fmt::format(
      "It has fallen off the PCI bus, lacks power, asks for a reset or reboot, or has failed to remap a "
      "memory row. It "
      "is a warning for a GPU that was not selected, for uncorrected ECC errors since the driver was loaded, "
      "for a reset "
      "that can wait, and for Xids {} in the last {} hours. A pending remap alone is info.",
      listing(numbers), recent_xid_age.count());
}

}  // namespace

std::vector<FindingInfo> machine_catalogue() {
  using enum Severity;
  return {
      // Driver and machine
      {Code::no_driver, "no-driver", error, "There is no NVIDIA driver library",
       "The loader could not load libcuda.so.1, and no lower layer is seen to be broken. The driver may be "
       "installed "
       "where the loader does not look.",
       "Install the NVIDIA driver. A container must be started with GPU access, such as `docker run --gpus "
       "all`."},
      {Code::stub_driver, "stub-driver", error, "The toolkit's stub stands in for the driver",
       "The libcuda that was loaded is meant only for linking; every call returns error 34. It is a warning "
       "when only programs that open libcuda.so, and not libcuda.so.1, would get the stub.",
       "Take the stubs directory out of LD_LIBRARY_PATH and the loader's configuration, and make sure that a "
       "real driver is installed."},
      {Code::driver_mismatch, "driver-mismatch", error, "libcuda and the kernel module differ",
       "They must be the same version. A driver upgrade without a reboot, or a libcuda copied into an image, "
       "breaks that, most often with error 803 or 804. It is a warning when only NVML is affected.",
       "Reboot after a driver upgrade, and remove any libcuda that the image brings along."},
      {Code::compat_driver, "compat-driver", error, "A forward-compatibility libcuda is in use",
       "It works only on data-centre GPUs and over certain older drivers (errors 803 and 804). It is info "
       "when it works.",
       "If it fails, take the compat directory off the library path, or upgrade the host's driver."},
      {Code::wsl_wrong_driver, "wsl-wrong-driver", error, "A Linux libcuda hides WSL's",
       "Under WSL only the libcuda in /usr/lib/wsl/lib reaches the GPU.",
       "Remove the Linux driver packages from the distribution, and put /usr/lib/wsl/lib first on the "
       "library path."},
      {Code::no_gpu, "no-gpu", error, "There is no GPU",
       "The PCI bus has no NVIDIA GPU. Or libcuda lists none, and no lower layer is seen to be broken.",
       "Check that `nvidia-smi` lists a GPU. If it does not, the kernel log may say why."},
      {Code::fabric_not_ready, "fabric-not-ready", error, "The NVLink fabric is not ready",
       "On NVSwitch machines CUDA starts only after the fabric manager has (errors 802 and 919).",
       "Start nvidia-fabricmanager, in the same version as the driver."},
      {Code::mig_no_instance, "mig-no-instance", error, "MIG is on, with no instance",
       "CUDA cannot use such a GPU. It is a warning when other GPUs work.",
       "Create an instance with `nvidia-smi mig -cgi PROFILE -C`, or turn MIG off."},
      {Code::mps_unavailable, "mps-unavailable", error, "MPS cannot be used",
       "An MPS daemon is in the way, but it does not serve this user (errors 805 to 809, or a hang), or has "
       "terminated the client (error 810).",
       "Run as the daemon's user, or point CUDA_MPS_PIPE_DIRECTORY at an empty directory to bypass it."},
      {Code::mps_active, "mps-active", info, "An MPS daemon may be serving this user",
       "Contexts made through MPS take a different time and amount of memory.",
       "Nothing, unless you compare with a machine without MPS."},
      {Code::uvm_fault, "uvm-fault", error, "The unified memory module may be at fault",
       "cuInit fails with error 999 because nvidia_uvm is missing or stuck, as after a suspend. Or it fails "
       "with error 3 in a fresh process while NVML works and nvidia_uvm has HMM on, on which some kernels "
       "and drivers do not agree.",
       "Look for nvidia-uvm in the kernel log, then load nvidia_uvm again; for error 3, with "
       "uvm_disable_hmm=1."},
      {Code::jit_compiler_missing, "jit-compiler-missing", error, "The driver's PTX compiler is missing",
       "libnvidia-ptxjitcompiler could not be loaded (error 221).",
       "Install the whole driver. A container needs `compute` in NVIDIA_DRIVER_CAPABILITIES."},
      {Code::runtime_too_new, "runtime-too-new", error, "The runtime needs a newer driver",
       "A CUDA runtime, the program's own or the one given with --runtime, returned error 35 or 36. For "
       "`run` it is a warning if the command carried on.",
       "Upgrade the driver, or use an older runtime."},
      {Code::persistence_off, "persistence-off", warning, "Persistence mode is off",
       fmt::format("The driver sets the GPU up again for each process that finds it idle. It is info while "
                   "driver init stays under {}.",
                   thresholds::seconds_text(thresholds::slow_init)),
       "Start nvidia-persistenced, or run `nvidia-smi -pm 1` as root."},
      {Code::slow_driver_init, "slow-driver-init", info,
       "Driver init is slow, for no cause that gpuprobe can see",
       fmt::format("cuInit takes {} or more in every run.", thresholds::seconds_text(thresholds::slow_init)),
       "Look in the kernel log for NVRM messages, and compare with another node through `gpuprobe diff`."},
      {Code::many_gpus, "many-gpus", info, "Every visible GPU adds to driver init",
       "cuInit was measured to be faster with only one GPU visible.",
       "Give each process only its own GPU with CUDA_VISIBLE_DEVICES."},
      {Code::gpu_busy, "gpu-busy", info, "Other processes use the GPU",
       "Driver init is faster than on an idle GPU, and other phases are noisier. It is an error when no "
       "context could be made.",
       "Measure again when the GPU is idle."},
      {Code::gpu_suspended, "gpu-suspended", info, "The GPU was in runtime suspend",
       "The first call had to power it up.",
       "Write `on` to the device's power/control file in sysfs, or start nvidia-persistenced."},

      // Measurements that failed
      {Code::cuda_error, "cuda-error", error, "A CUDA call failed",
       "No more specific finding explains the error. For `run` it is a warning if the command succeeded "
       "anyway.",
       "Set CUDA_LOG_FILE=stderr for the driver's own account, and look in the kernel log for Xid messages."},
      {Code::worker_crashed, "worker-crashed", error, "A measuring process crashed",
       "It died in the phase named, most likely inside the driver.",
       "Look in the kernel log for Xid messages, and attach this report to the ticket."},
      {Code::worker_hung, "worker-hung", error, "A measuring process hung",
       "One phase took longer than --timeout.",
       "Raise --timeout if the machine is only slow. Otherwise look in the kernel log for Xid messages."},
      {Code::wrong_result, "wrong-result", error, "The GPU gave a wrong result",
       "A kernel's output or the bytes of a copy did not match.",
       "Take the GPU out of service and run NVIDIA's diagnostics on it."},
      {Code::over_budget, "over-budget", error, "A phase is over its budget",
       "Its first run or its median is above the --budget limit, or it could not be measured.",
       "See which findings explain the time, or raise the budget."},

      // The layers of a new server
      {Code::no_kernel_module, "no-kernel-module", error, "NVIDIA's kernel module does not drive the GPU",
       "A GPU is on the PCI bus, and the module is not installed, is built only for another kernel, is not "
       "loaded, or is "
       "the closed one where the GPU needs the open one. Or another driver, such as nouveau or vfio-pci, has "
       "the GPU. "
       "The closed module is a warning while another GPU works.",
       "Install or load the module, on the host. The finding gives the lines for the distribution."},
      {Code::device_denied, "device-denied", error, "The driver's device nodes cannot be opened",
       "CUDA did not start, and /dev/nvidiactl, /dev/nvidia-uvm or the node of every GPU is missing or "
       "stale, or is "
       "forbidden by its file mode, a security policy or the device cgroup.",
       "Start a container with GPU access, and restart one that has lost it. On a host, join the nodes' "
       "group."},
      {Code::gpu_unhealthy, "gpu-unhealthy", error, "A GPU needs a reset, a reboot or a replacement",
       unhealthy_gpu_meaning(),
       "Reset the GPU or reboot, as the finding says. Have it replaced if the fault returns."},
      {Code::peer_access_broken, "peer-access-broken", error, "Writes from one GPU do not reach another",
       "The driver offers peer access, but a write through it hung or failed, or was not there when the GPU "
       "that owns "
       "the memory read it. It is a warning if NCCL_P2P_DISABLE is 1.",
       "Set NCCL_P2P_DISABLE=1. On bare metal, boot with iommu=pt and turn ACS off."},
      {Code::container_toolkit, "container-toolkit", warning, "The host cannot give its GPUs to containers",
       "NVIDIA's CDI specification names libraries or MIG instances that are gone, or leaves out "
       "/dev/nvidia-uvm. It is info when "
       "the host "
       "has a container engine, and neither a specification nor NVIDIA's container toolkit.",
       "Install nvidia-container-toolkit, or run `nvidia-ctk cdi generate` again."},
      {Code::infiniband_unusable, "infiniband-unusable", info, "An InfiniBand port cannot be used",
       "It is not active, or no active port has its node in /dev/infiniband. Ports for Ethernet are left "
       "out.",
       "Check the cable and the subnet manager, or pass /dev/infiniband into the container."},
  };
}

}  // namespace gpuprobe::report

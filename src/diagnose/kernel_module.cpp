// The two lowest layers: a GPU on the PCI bus, and NVIDIA's kernel module bound to it.
#include "gpuprobe/diagnose/server_rules.hpp"

namespace gpuprobe::diagnose {
namespace {

bool is_passed_through(const PciGpu& gpu) {
  return gpu.driver && (contains(*gpu.driver, "vfio") || gpu.driver == "pci-stub");
}

/// Blackwell and all later GPUs, and Grace Hopper.
bool needs_open_module(const PciGpu& gpu) {
  constexpr int first_blackwell_id = 0x2900;
  constexpr std::array grace_hopper_ids{0x2342, 0x2345, 0x2348};
  return gpu.device_id >= first_blackwell_id || includes(grace_hopper_ids, gpu.device_id);
}

Finding module_finding(const ServerFacts& facts, std::string subject, std::string summary) {
  Strings gpus;
  for (const PciGpu& gpu : facts.server.pci_gpus) {
    gpus.push_back(fmt::format("{} ({})", gpu.pci_bus_id, gpu.driver.value_or("no driver")));
  }
  return make_finding(Code::no_kernel_module, std::move(subject), std::move(summary),
                      {fmt::format("NVIDIA GPUs on the PCI bus: {}.", listing(gpus, 4))});
}

Finding passed_through_finding(const ServerFacts& facts, const PciGpu& gpu) {
  Finding finding = module_finding(facts, *gpu.driver,
                                   fmt::format("the GPU is bound to {}, for a virtual machine", *gpu.driver));
  advise_on_host(
      facts, finding,
      "Use the GPU in that virtual machine. To use it here, remove the setting that binds it, from the "
      "kernel's command line, modprobe.d or driverctl, and reboot. This finds it:",
      {"grep -rsE 'vfio|pci.stub' /proc/cmdline /etc/modprobe.d /etc/driverctl.d"});
  return finding;
}

Finding other_driver_finding(const ServerFacts& facts, const PciGpu& gpu) {
  Finding finding = module_finding(facts, *gpu.driver,
                                   fmt::format("the GPU is bound to {}, which CUDA cannot use", *gpu.driver));
  if (facts.server.module.installed == false) {
    advise_driver_installation(facts, finding, "Install NVIDIA's driver in its place");
    return finding;
  }
  Strings commands;
  if (gpu.driver == "nouveau" && !facts.host.container) {
    commands = {"echo 'blacklist nouveau' | sudo tee /etc/modprobe.d/blacklist-nouveau.conf"};
    append(commands, initramfs_commands(facts));
  }
  const std::string remedy = fmt::format("Blacklist {}, rebuild the initramfs, and reboot{}", *gpu.driver,
                                         commands.empty() ? "." : ":");
  advise_on_host(
      facts, finding,
      facts.server.module.installed == true ? remedy : "Install NVIDIA's driver if it is missing. " + remedy,
      commands);
  return finding;
}

Finding other_kernel_finding(const ServerFacts& facts) {
  const Strings& others = facts.server.module.other_kernels;
  const std::string& kernel = facts.host.kernel;
  Finding finding =
      module_finding(facts, "other kernel", "NVIDIA's kernel module is built only for another kernel");
  finding.evidence.push_back(fmt::format("The running kernel is {}. The module is there for {}.",
                                         kernel.substr(0, kernel.find(' ')), listing(others, 3)));
  if (!facts.server.module.installed) {
    advise_on_host(facts, finding,
                   "Reboot: the running kernel's modules have been removed, as by an upgrade.");
    return finding;
  }
  Strings commands = header_commands(facts);
  append(commands, {"sudo dkms autoinstall && sudo modprobe nvidia"});
  advise_on_host(
      facts, finding,
      "Install the running kernel's headers, and build the module for it. Without DKMS, install the "
      "driver again, or boot that other kernel:",
      commands);
  return finding;
}

Finding secure_boot_finding(const ServerFacts& facts) {
  const bool is_unsigned = facts.server.module.is_signed == false;
  Finding finding =
      module_finding(facts, "Secure Boot",
                     is_unsigned ? "NVIDIA's kernel module is unsigned, and Secure Boot is on"
                                 : "NVIDIA's kernel module is not loaded, and Secure Boot may be why");
  if (is_unsigned) {
    advise_on_host(
        facts, finding,
        "Install a signed module, or sign this one and enrol the key with `mokutil --import`. Or turn "
        "Secure Boot off in the firmware.");
    return finding;
  }
  finding.evidence.emplace_back(
      "Secure Boot is on, so the kernel may take only modules with a key that it trusts.");
  advise_on_host(facts, finding,
                 "Load the module. If that says \"Key was rejected by service\", enrol the module's key with "
                 "`mokutil --import` and reboot, or turn Secure Boot off:",
                 {"sudo modprobe nvidia"});
  return finding;
}

Finding unloaded_module_finding(const ServerFacts& facts) {
  const KernelModule& module = facts.server.module;
  if (module.installed != true && !module.other_kernels.empty() &&
      (module.installed || !facts.host.container)) {
    return other_kernel_finding(facts);
  }
  if (module.installed == false) {
    Finding finding = module_finding(facts, "not installed", "NVIDIA's kernel module is not installed");
    const bool has_libraries = !facts.server.libraries.empty() && !facts.host.container;
    if (has_libraries) {
      finding.evidence.emplace_back(
          "The driver's libraries are installed, so the module's build may have failed.");
    }
    advise_driver_installation(facts, finding,
                               has_libraries ? "Install NVIDIA's driver again" : "Install NVIDIA's driver");
    return finding;
  }
  if (module.installed == true && module.secure_boot) {
    return secure_boot_finding(facts);
  }
  Finding finding = module_finding(facts, "not loaded", "NVIDIA's kernel module is not loaded");
  if (facts.host.container) {
    advise_on_host(facts, finding, "Install or load the driver. `gpuprobe init` there says what is missing.");
  } else {
    advise_on_host(facts, finding, "Load the module. If that fails, the kernel log says why:",
                   {"sudo modprobe nvidia || sudo dmesg | grep NVRM"});
  }
  return finding;
}

}  // namespace

std::optional<Finding> pci_bus_fault(const ServerFacts& facts) {
  const Server& server = facts.server;
  if (server.pci_gpus.empty()) {
    // A sandbox may show a driver, and none of its devices.
    if (!server.pci_visible || server.module.loaded || !facts.driver.device_nodes.empty()) {
      return std::nullopt;
    }
    Finding finding =
        make_finding(Code::no_gpu, pci_bus_subject, "this machine has no NVIDIA GPU on its PCI bus",
                     {"/sys/bus/pci/devices lists only other devices."});
    if (facts.in("kubernetes")) {
      finding.remedy =
          "Run the pod on a node with a GPU: ask for `nvidia.com/gpu: 1` in its resource limits.";
    } else if (server.slurm_job) {
      finding.remedy = "Ask Slurm for a node with a GPU, with --gpus 1.";
    } else if (server.virtual_machine) {
      finding.remedy = "Use an instance type with a GPU, or pass one through to this virtual machine.";
    } else {
      finding.remedy =
          "Use a machine with a GPU. If this one has one, reseat it, and check its power cables and the "
          "firmware's "
          "setting for its slot.";
    }
    return finding;
  }
  if (any_where(server.pci_gpus, [](const PciGpu& gpu) { return gpu.responds != false; })) {
    return std::nullopt;
  }
  return lost_gpu_finding(facts, "the GPU at " + server.pci_gpus.front().pci_bus_id,
                          {"Its PCI configuration space reads as all ones."});
}

std::optional<Finding> closed_module_finding(const ServerFacts& facts, const PciGpu& gpu) {
  const bool is_listed =
      any_where(facts.driver.boards, [&](const Board& board) { return board.pci_bus_id == gpu.pci_bus_id; });
  if (facts.server.module.open != false || !needs_open_module(gpu) || is_passed_through(gpu) || is_listed) {
    return std::nullopt;
  }
  Finding finding = make_finding(
      Code::no_kernel_module, "closed module",
      fmt::format("the GPU at {} needs NVIDIA's open kernel module, and the closed one is loaded",
                  gpu.pci_bus_id),
      {fmt::format("Its PCI ID is 10de:{:04x}.", gpu.device_id), facts.module_evidence()});
  const std::string version = facts.driver.kernel_module_version.value_or("");
  const auto branch = parse_integer<int>(version.substr(0, version.find('.')));
  const bool is_ubuntu = includes(facts.server.distribution, "ubuntu");
  const Strings commands = install_commands(
      facts, is_ubuntu && branch ? fmt::format("nvidia-driver-{}-open", *branch) : "nvidia-open");
  advise_on_host(
      facts, finding,
      fmt::format("Replace the driver with its open variant, then reboot{}", commands.empty() ? "." : ":"),
      commands);
  return finding;
}

std::optional<Finding> kernel_module_fault(const ServerFacts& facts) {
  const std::vector<PciGpu>& gpus = facts.server.pci_gpus;
  if (gpus.empty()) {
    return std::nullopt;
  }
  if (std::all_of(gpus.begin(), gpus.end(), is_passed_through)) {
    return passed_through_finding(facts, gpus.front());
  }
  const auto is_taken = [](const PciGpu& gpu) {
    return gpu.driver && gpu.driver != "nvidia" && !is_passed_through(gpu);
  };
  const bool has_bound_gpu = any_where(gpus, [](const PciGpu& gpu) { return gpu.driver == "nvidia"; });
  const KernelModule& module = facts.server.module;
  // After a kernel update, nouveau may take a GPU only because NVIDIA's module is missing.
  const bool was_left_behind = module.installed == false && !module.other_kernels.empty();
  if (const PciGpu* taken = first_where(gpus, is_taken);
      taken != nullptr && !has_bound_gpu && !was_left_behind) {
    return other_driver_finding(facts, *taken);
  }
  if (!module.loaded) {
    // A sandbox that has the driver's nodes may only be hiding its module.
    const bool may_be_hidden = facts.host.container && !facts.driver.device_nodes.empty() &&
                               facts.driver.nvml_status != NvmlStatus::driver_not_loaded;
    return may_be_hidden ? std::nullopt : std::optional(unloaded_module_finding(facts));
  }
  const auto is_usable = [](const PciGpu& gpu) { return gpu.driver == "nvidia" && !needs_open_module(gpu); };
  const PciGpu* newest =
      first_where(gpus, [](const PciGpu& gpu) { return needs_open_module(gpu) && !is_passed_through(gpu); });
  return newest != nullptr && !any_where(gpus, is_usable) ? closed_module_finding(facts, *newest)
                                                          : std::nullopt;
}

}  // namespace gpuprobe::diagnose

// The layer of the driver's files in /dev: whether they are there, and whether this process may open them.
#include "gpuprobe/diagnose/server_rules.hpp"

namespace gpuprobe::diagnose {
namespace {

constexpr const char* control_node = "/dev/nvidiactl";

bool is_gpu_node(const std::string& path) {
  return path.starts_with("/dev/nvidia") && std::isdigit(static_cast<unsigned char>(path.back())) != 0;
}

/// A process needs the shared nodes, and that of any one GPU. Schedulers deny it the others on purpose.
const NodeFault* blocking_node_fault(const ServerFacts& facts) {
  const std::vector<NodeFault>& faults = facts.server.node_faults;
  const auto fault_of = [&](const std::string& path) {
    return first_where(faults, [&](const NodeFault& fault) { return fault.path == path; });
  };
  for (const char* shared : {control_node, "/dev/dxg", "/dev/nvidia-uvm"}) {
    if (const NodeFault* fault = fault_of(shared)) {
      return fault;
    }
  }
  const bool has_usable_gpu = any_where(facts.driver.device_nodes, [&](const std::string& node) {
    return is_gpu_node(node) && fault_of(node) == nullptr;
  });
  return has_usable_gpu || faults.empty() ? nullptr : &faults.front();
}

Finding cgroup_finding(const ServerFacts& facts, const NodeFault& fault) {
  Finding finding = make_finding(
      Code::device_denied, "device cgroup", fmt::format("the device cgroup forbids {}", fault.path),
      {fmt::format("Its mode, {:o}, allows it, and the kernel answers \"Operation not permitted\".",
                   fault.mode)});
  if (facts.server.slurm_job && is_gpu_node(fault.path)) {
    finding.remedy = "Slurm gives a job only the GPUs that it asks for:";
    finding.commands = {"srun --gpus 1 ..."};
    return finding;
  }
  if (!facts.host.container || facts.in("apptainer")) {
    finding.remedy =
        "Allow the nodes in whatever confines this process: DeviceAllow= in a systemd unit, or a request for "
        "GPUs "
        "in a scheduler.";
    return finding;
  }
  finding.evidence.emplace_back(
      "A reload of systemd on the host takes the GPUs from running containers in this way.");
  if (facts.in("kubernetes")) {
    finding.remedy =
        "Delete the pod, so that it starts again. To keep that from recurring, put the device plugin in CDI "
        "mode, or "
        "run this on the node at each boot:";
    finding.commands = {"sudo nvidia-ctk system create-dev-char-symlinks --create-all"};
    return finding;
  }
  std::string options = facts.in("podman") ? "--device nvidia.com/gpu=all" : "--gpus all";
  for (const std::string& node : facts.in("podman") ? Strings() : facts.driver.device_nodes) {
    options += " --device " + node;
  }
  finding.commands = engine_commands(facts, options);
  finding.remedy = fmt::format(
      "Restart the container. To keep that from recurring, pass the nodes with --device or CDI, or use the "
      "cgroupfs "
      "driver{}",
      finding.commands.empty() ? "." : ":");
  return finding;
}

Finding file_mode_finding(const ServerFacts& facts, const NodeFault& fault) {
  Finding finding = make_finding(Code::device_denied, "file mode",
                                 fmt::format("the file mode of {} forbids this user", fault.path),
                                 {fmt::format("It has mode {:o} and group {}.", fault.mode, fault.group)});
  constexpr std::uint32_t for_group = 0060;
  // In a user namespace, this stands for any group that is not mapped.
  constexpr std::uint32_t unmapped_group = 65534;
  if ((fault.mode & for_group) != for_group || fault.group == 0) {
    advise_on_host(
        facts, finding,
        "Open the nodes to all users. The module's option NVreg_DeviceFileMode=0666, in /etc/modprobe.d, "
        "keeps them so:",
        {"sudo chmod a+rw /dev/nvidiactl /dev/nvidia-uvm /dev/nvidia[0-9]*"});
  } else if (facts.in("kubernetes")) {
    finding.remedy = fmt::format("Add `supplementalGroups: [{}]` to the pod's securityContext.", fault.group);
  } else if (fault.group == unmapped_group) {
    finding.remedy = "Join the node's group on the host, and keep that group in the container.";
    finding.commands = facts.in("podman") ? engine_commands(facts, "--group-add keep-groups") : Strings();
  } else if (Strings lines = engine_commands(facts, fmt::format("--group-add {}", fault.group));
             !lines.empty()) {
    finding.remedy = "Start the container with that group:";
    finding.commands = std::move(lines);
  } else {
    finding.remedy = "Join that group, then log in again:";
    finding.commands = {fmt::format("sudo usermod -aG {} \"$USER\"", fault.group)};
  }
  return finding;
}

Finding security_policy_finding(const ServerFacts& facts, const NodeFault& fault) {
  Finding finding = make_finding(
      Code::device_denied, "security policy",
      fmt::format("a security policy, such as SELinux, forbids {}", fault.path),
      {fmt::format("Its mode, {:o}, allows it, and the kernel answers \"Permission denied\".", fault.mode)});
  if (facts.host.container) {
    advise_on_host(facts, finding, "With SELinux, let containers use the devices that they are given:",
                   {"sudo setsebool -P container_use_devices on"});
  } else {
    finding.remedy = "Allow the nodes in the policy. The audit log names the rule:";
    finding.commands = {"sudo ausearch -m avc -ts recent"};
  }
  return finding;
}

Finding stale_node_finding(const ServerFacts& facts, const NodeFault& fault) {
  Finding finding = make_finding(
      Code::device_denied, "stale node", fmt::format("{} has an outdated major number", fault.path),
      {"/proc/devices gives nvidia-uvm another one. It changes when the module is loaded again."});
  if (facts.host.container) {
    finding.remedy =
        "Recreate the container. If it gets its GPUs through CDI, first generate the specification again "
        "on the "
        "host, with `nvidia-ctk cdi generate`.";
  } else {
    finding.remedy = "Make the node again:";
    finding.commands = {"sudo rm /dev/nvidia-uvm && sudo nvidia-modprobe -u -c 0"};
  }
  return finding;
}

/// What is missing of the nodes that every process needs. nvidia-uvm has a rule of its own.
std::optional<std::string> missing_node(const ServerFacts& facts) {
  const Strings& nodes = facts.driver.device_nodes;
  if (facts.host.wsl) {
    return includes(nodes, "/dev/dxg") ? std::nullopt : std::optional<std::string>("/dev/dxg");
  }
  if (!includes(nodes, control_node)) {
    return control_node;
  }
  return any_where(nodes, is_gpu_node) ? std::nullopt
                                       : std::optional<std::string>("node of a GPU, such as /dev/nvidia0");
}

std::optional<Finding> missing_nodes_finding(const ServerFacts& facts, const Failure& failure) {
  const auto missing = missing_node(facts);
  const bool has_library =
      failure.phase != Phase::driver_load && failure.code != cuda::ErrorCode::stub_library;
  if (!missing || facts.server.tegra || !facts.driver.boards.empty()) {
    return std::nullopt;
  }
  Finding finding =
      make_finding(Code::device_denied, "missing nodes", "", {fmt::format("There is no {}.", *missing)});
  if (facts.host.container && (facts.server.module.loaded || has_library)) {
    finding.summary = "no GPU was passed into this container";
    const auto visible = get_variable(facts.report.environment, "NVIDIA_VISIBLE_DEVICES");
    if (visible == "none") {
      finding.evidence.emplace_back("NVIDIA_VISIBLE_DEVICES is 'none'.");
    }
    advise_gpu_access(facts, finding);
    return finding;
  }
  // On a host it is libcuda that has the nodes made, so without it they may well be missing.
  if (facts.host.container || !facts.server.module.loaded || !has_library) {
    return std::nullopt;
  }
  finding.summary = "the driver's device nodes are missing";
  finding.remedy =
      "Make them as root, and enable nvidia-persistenced so that each boot does. A sandbox, or a systemd "
      "unit with "
      "PrivateDevices=, must pass them in:";
  finding.commands = {"sudo nvidia-smi && sudo nvidia-modprobe -u -c 0"};
  return finding;
}

}  // namespace

std::optional<Finding> device_node_fault(const ServerFacts& facts, const Failure& failure) {
  const NodeFault* fault = blocking_node_fault(facts);
  if (fault == nullptr || !fault->cause.known()) {
    return missing_nodes_finding(facts, failure);
  }
  switch (*fault->cause.known()) {
    case NodeFaultCause::cgroup:
      return cgroup_finding(facts, *fault);
    case NodeFaultCause::file_mode:
      return file_mode_finding(facts, *fault);
    case NodeFaultCause::security_policy:
      return security_policy_finding(facts, *fault);
    case NodeFaultCause::stale:
      break;
  }
  // With another error, cuInit did not come as far as that node.
  return failure.code == cuda::ErrorCode::unknown ? stale_node_finding(facts, *fault)
                                                  : missing_nodes_finding(facts, failure);
}

}  // namespace gpuprobe::diagnose

// The layer of each GPU: its faults, its compute mode, and what other processes hold of it.
#include "gpuprobe/diagnose/server_rules.hpp"
#include "gpuprobe/report/xids.hpp"

namespace gpuprobe::diagnose {
namespace {

enum class Repair { none, reset, reboot, replacement, imex };

struct Symptom {
  Severity severity;
  std::string subject;
  /// Follows the GPU's name.
  std::string summary;
  std::string evidence;
  Repair repair;
};

std::optional<Symptom> recovery_symptom(RecoveryAction action) {
  const std::string evidence = fmt::format("NVML's recovery action for it is {}.", static_cast<int>(action));
  switch (action) {
    case RecoveryAction::none:
      return std::nullopt;
    case RecoveryAction::reset:
    case RecoveryAction::bus_reset:
      return Symptom{Severity::error, "reset", "asks for a reset", evidence,
                     action == RecoveryAction::reset ? Repair::reset : Repair::reboot};
    case RecoveryAction::reboot:
    case RecoveryAction::system_reboot:
      return Symptom{Severity::error, "reboot", "asks for a reboot", evidence, Repair::reboot};
    case RecoveryAction::drain_peers:
    case RecoveryAction::drain_and_reset:
      return Symptom{Severity::warning, "reset", "asks for a reset once its work has ended", evidence,
                     Repair::reset};
    case RecoveryAction::recover_imex_domain:
      return Symptom{Severity::warning, "recovery action", "asks for its IMEX domain to be recovered",
                     evidence, Repair::imex};
  }
  return Symptom{Severity::warning, "recovery action", "asks for a recovery", evidence, Repair::none};
}

std::vector<Symptom> xid_symptoms(const ServerFacts& facts, const std::string& pci_bus_id) {
  std::vector<Symptom> symptoms;
  for (const Xid& xid : facts.server.xids.value_or(std::vector<Xid>())) {
    const HardwareXid* known =
        first_where(hardware_xids, [&](const HardwareXid& one) { return one.number == xid.number; });
    if (xid.pci_bus_id == pci_bus_id && known != nullptr && xid.age <= recent_xid_age) {
      symptoms.push_back(
          {Severity::warning, fmt::format("Xid {}", xid.number),
           fmt::format("has logged {} (Xid {})", known->meaning, xid.number),
           fmt::format("Xid {} is in the kernel log {}, last {} ago.", xid.number,
                       counted(static_cast<std::uint64_t>(xid.count), "time"), format_duration(xid.age)),
           Repair::reset});
    }
  }
  return symptoms;
}

/// Of equally severe ones, the first decides the remedy.
std::vector<Symptom> symptoms_of(const ServerFacts& facts, const Board& board) {
  const GpuHealth& health = board.health;
  std::vector<Symptom> symptoms;
  if (health.remap_failed == true) {
    symptoms.push_back({Severity::error, "row remapping", "has a faulty memory row that it could not remap",
                        "NVML reports that a row remapping has failed.", Repair::replacement});
  }
  if (auto symptom = recovery_symptom(health.recovery_action.value_or(RecoveryAction::none))) {
    symptoms.push_back(std::move(*symptom));
  }
  if (health.uncorrected_errors > 0U) {
    symptoms.push_back({Severity::warning, "ECC", "has had uncorrected memory errors",
                        fmt::format("NVML counts {} since the driver was loaded.",
                                    counted(*health.uncorrected_errors, "uncorrected ECC error")),
                        Repair::reset});
  }
  append(symptoms, xid_symptoms(facts, board.pci_bus_id));
  if (health.remap_pending == true) {
    symptoms.push_back({Severity::info, "pending remap", "will remap a memory row at its next reset",
                        "A row remapping is pending, which alone does not block work.", Repair::none});
  }
  return symptoms;
}

/// `gpu` is what nvidia-smi takes to select it.
void advise_repair(const ServerFacts& facts, Repair repair, const std::string& gpu, Finding& finding) {
  switch (repair) {
    case Repair::reset:
      advise_on_host(
          facts, finding,
          "End the GPU's processes and reset it, unless that was done since. Reboot if the reset is refused, "
          "and have the GPU replaced if the fault returns:",
          {"sudo nvidia-smi --gpu-reset -i " + gpu});
      break;
    case Repair::reboot:
      advise_on_host(facts, finding, "Drain the machine and reboot it.");
      break;
    case Repair::replacement:
      finding.remedy =
          "Take the GPU out of service, and ask its vendor or your cloud provider to replace it.";
      break;
    case Repair::imex:
      advise_on_host(facts, finding, "Restart nvidia-imex on the nodes of its NVLink domain.");
      break;
    case Repair::none:
      finding.remedy = finding.severity == Severity::info
                           ? "Nothing now. Reset the GPU when it is next idle."
                           : "Do what `nvidia-smi -q` gives as its GPU Recovery Action.";
      break;
  }
}

std::string others_evidence(const Board& board) {
  const std::string memory = board.used_memory_bytes ? format_bytes(*board.used_memory_bytes) : "";
  if (board.process_count.value_or(0) == 0) {
    return fmt::format("NVML shows {} in use, and no compute process. It may hide those of other containers.",
                       memory);
  }
  return fmt::format("NVML shows {} on it{}.",
                     counted(static_cast<std::size_t>(*board.process_count), "other process"),
                     memory.empty() ? "" : ", with " + memory);
}

bool is_used_by_others(const Board& board) {
  const bool holds_much =
      !board.mig_enabled && board.memory_bytes > 0U && board.used_memory_bytes > *board.memory_bytes / 2;
  return board.process_count > 0 || holds_much;
}

}  // namespace

Finding lost_gpu_finding(const ServerFacts& facts, const std::string& gpu, Strings evidence) {
  Finding finding = make_finding(Code::gpu_unhealthy, pci_bus_subject, gpu + " has fallen off the PCI bus",
                                 std::move(evidence));
  advise_on_host(facts, finding,
                 "Power the machine off and on. If the GPU is lost again, have it reseated, and its power "
                 "cables and cooling checked.");
  return finding;
}

std::optional<Finding> health_finding(const ServerFacts& facts, const Board& board) {
  const std::vector<Symptom> symptoms = symptoms_of(facts, board);
  const auto worst =
      std::max_element(symptoms.begin(), symptoms.end(),
                       [](const Symptom& a, const Symptom& b) { return a.severity < b.severity; });
  if (worst == symptoms.end()) {
    return std::nullopt;
  }
  Finding finding = make_finding(Code::gpu_unhealthy, worst->subject,
                                 fmt::format("the GPU at {} {}", board.pci_bus_id, worst->summary));
  finding.severity = worst->severity;
  for (const Symptom& symptom : symptoms) {
    finding.evidence.push_back(symptom.evidence);
  }
  advise_repair(facts, worst->repair, board.pci_bus_id, finding);
  return finding;
}

Findings unreachable_gpu_findings(const ServerFacts& facts) {
  Findings findings;
  // sysfs also shows other people's GPUs, which matter only if they may keep CUDA from starting.
  const bool judges_all = !facts.is_confined() || facts.report.gpus.empty();
  for (const PciGpu& gpu : facts.server.pci_gpus) {
    const bool is_listed = any_where(facts.driver.boards,
                                     [&](const Board& board) { return board.pci_bus_id == gpu.pci_bus_id; });
    if (gpu.driver != "nvidia" || is_listed || !judges_all) {
      continue;
    }
    if (gpu.responds == false) {
      findings.push_back(lost_gpu_finding(facts, "the GPU at " + gpu.pci_bus_id,
                                          {"Its PCI configuration space reads as all ones."}));
    } else if (auto logged = health_finding(facts, {.pci_bus_id = gpu.pci_bus_id})) {
      logged->evidence.emplace_back("NVML does not list it.");
      findings.push_back(std::move(*logged));
    }
  }
  const bool has_lost_gpu =
      any_where(findings, [](const Finding& finding) { return finding.subject == pci_bus_subject; });
  for (const UnreachableGpu& gpu : facts.driver.unreachable_gpus) {
    const std::string name = fmt::format("nvidia-smi's GPU {}", gpu.index);
    const Strings evidence{fmt::format("NVML answers with error {} for it.", static_cast<int>(gpu.status))};
    if (gpu.status == NvmlStatus::gpu_is_lost && !has_lost_gpu) {
      findings.push_back(lost_gpu_finding(facts, name, evidence));
    } else if (gpu.status == NvmlStatus::reset_required) {
      findings.push_back(make_finding(Code::gpu_unhealthy, "reset", name + " asks for a reset", evidence));
      advise_repair(facts, facts.host.container ? Repair::reboot : Repair::reset, std::to_string(gpu.index),
                    findings.back());
    } else if (gpu.status == NvmlStatus::insufficient_power) {
      findings.push_back(make_finding(Code::gpu_unhealthy, "power", name + " lacks power", evidence));
      findings.back().remedy = "Power the machine off, and check the GPU's power cables.";
    }
  }
  return findings;
}

std::optional<Finding> taken_gpu_finding(const ServerFacts& facts, const Gpu& gpu, cuda::ErrorCode code) {
  const Board* board = find_board(facts.report, gpu);
  const bool is_full = code == cuda::ErrorCode::out_of_memory;
  if (board == nullptr || (!is_full && code != cuda::ErrorCode::device_unavailable)) {
    return std::nullopt;
  }
  const std::string label = gpu_label(gpu.index);
  const std::string default_mode = fmt::format("sudo nvidia-smi -i {} -c 0", board->pci_bus_id);
  if (!is_full && board->prohibited) {
    Finding finding = make_finding(Code::gpu_exclusive, label,
                                   fmt::format("the compute mode of {} prohibits every process", label));
    advise_on_host(facts, finding, "Set the default mode:", {default_mode});
    return finding;
  }
  const bool is_exclusive = !is_full && board->exclusive == true;
  if (!is_exclusive && !is_used_by_others(*board)) {
    return std::nullopt;
  }
  Finding finding = make_finding(
      is_exclusive ? Code::gpu_exclusive : Code::gpu_busy, label,
      fmt::format("{} is taken: {}", label,
                  is_full ? "it has no memory for another context" : "it allows no further process"),
      {others_evidence(*board)});
  finding.severity = Severity::error;
  finding.remedy = fmt::format("End the process that has it, which `nvidia-smi` lists{}.",
                               facts.host.container ? " on the host" : "");
  if (is_exclusive) {
    finding.evidence.emplace_back("It is in exclusive compute mode.");
    finding.remedy += " Or set the default mode:";
    finding.commands = {default_mode};
  }
  return finding;
}

Findings sharing_findings(const Gpu& gpu, const Board& board) {
  const std::string label = gpu_label(gpu.index);
  Findings findings;
  if (is_used_by_others(board)) {
    findings.push_back(make_finding(Code::gpu_busy, label,
                                    fmt::format("{} is in use, which changes these figures", label),
                                    {others_evidence(board)}));
  }
  if (board.exclusive == true && !board.prohibited) {
    Finding& finding = findings.emplace_back(make_finding(Code::gpu_exclusive, label,
                                                          label + " allows one process at a time",
                                                          {"It is in exclusive compute mode."}));
    finding.severity = Severity::info;
    finding.remedy =
        "Nothing, unless processes must share it without MPS. Then set the default mode as root: `nvidia-smi "
        "-c 0`.";
  }
  return findings;
}

}  // namespace gpuprobe::diagnose

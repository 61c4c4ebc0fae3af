// The layer of the GPUs together: writes between them, and the adapters that lead to other machines.
#include <functional>

#include "gpuprobe/diagnose/server_rules.hpp"

namespace gpuprobe::diagnose {
namespace {

/// The type of a translating IOMMU above one of these GPUs.
std::optional<std::string> translating_iommu(const ServerFacts& facts, const std::vector<PeerWrite>& writes) {
  for (const PciGpu& device : facts.server.pci_gpus) {
    const auto is_device = [&](int index) {
      const Gpu* gpu = find_gpu(facts.report, index);
      return gpu != nullptr && gpu->pci_bus_id == device.pci_bus_id;
    };
    const auto involves_device = [&](const PeerWrite& write) {
      return is_device(write.writer) || is_device(write.owner);
    };
    if (translates_dma(device.iommu) && any_where(writes, involves_device)) {
      return device.iommu;
    }
  }
  return std::nullopt;
}

Strings broken_write_evidence(const std::vector<PeerWrite>& broken) {
  Strings lost;
  Strings evidence;
  for (const PeerWrite& write : broken) {
    const std::string pair = fmt::format("{} to {}", write.writer, write.owner);
    if (write.result == PeerResult::lost) {
      lost.push_back(pair);
    } else {
      evidence.push_back(
          fmt::format("The write from GPU {} {}: {}.", pair, write.result.str(), write.detail));
    }
  }
  if (!lost.empty()) {
    evidence.push_back(fmt::format("The owner did not find what was written from GPU {}.", listing(lost, 6)));
  }
  evidence.emplace_back(
      "The driver still offers peer access, so NCCL will use it, and hang or compute wrong results.");
  return evidence;
}

std::string lasting_peer_remedy(const ServerFacts& facts, bool has_iommu) {
  if (facts.server.virtual_machine) {
    return "A virtual machine needs ACS, so ask whoever runs its host to enable ATS or to withdraw peer "
           "access";
  }
  const char* where = facts.host.container ? " on the host" : "";
  if (has_iommu) {
    return fmt::format("To fix it{}, boot with iommu=pt, and turn ACS off in the firmware", where);
  }
  return fmt::format(
      "To fix it{}, turn ACS off in the firmware if `sudo lspci -vvv | grep ACSCtl` shows SrcValid+", where);
}

/// A port for Ethernet is most often an ordinary network card.
Strings infiniband_ports_where(const ServerFacts& facts, bool (*test)(const InfinibandPort&)) {
  Strings names;
  for (const InfinibandPort& port : facts.server.infiniband) {
    if (port.link_layer == "InfiniBand" && test(port)) {
      names.push_back(port.is_active()
                          ? port.name()
                          : fmt::format("{} ({}, {})", port.name(), port.state, port.physical_state));
    }
  }
  return names;
}

Finding missing_adapters_finding(const ServerFacts& facts, const Strings& ports) {
  Finding finding = make_finding(Code::infiniband_unusable, "missing nodes",
                                 "the InfiniBand adapters have no device nodes here",
                                 {fmt::format("Active, and not in /dev/infiniband: {}.", listing(ports, 4)),
                                  "Jobs across machines will fall back to TCP."});
  if (facts.in("kubernetes")) {
    finding.remedy = "For such jobs, ask for the resource of the cluster's RDMA device plugin.";
  } else if (facts.host.container) {
    finding.remedy = "For such jobs, pass /dev/infiniband in, and allow locked memory.";
    finding.commands = engine_commands(facts, "--device /dev/infiniband --ulimit memlock=-1");
  } else {
    finding.remedy = "Check that udev makes the nodes, and that no sandbox hides them.";
  }
  return finding;
}

}  // namespace

Findings peer_findings(const ServerFacts& facts) {
  const std::vector<PeerWrite>& writes = facts.report.peer_writes;
  std::vector<PeerWrite> broken;
  std::copy_if(writes.begin(), writes.end(), std::back_inserter(broken), std::mem_fn(&PeerWrite::is_broken));
  if (broken.empty()) {
    return {};
  }
  Finding finding =
      make_finding(Code::peer_access_broken, "peer writes", "writes from one GPU to another do not arrive",
                   broken_write_evidence(broken));
  const auto iommu = translating_iommu(facts, broken);
  if (iommu) {
    finding.evidence.push_back(
        fmt::format("The IOMMU translates these GPUs' traffic (type {}). With ACS on a PCIe switch, that is "
                    "the usual cause.",
                    *iommu));
  }
  finding.remedy = lasting_peer_remedy(facts, iommu.has_value());
  if (get_variable(facts.report.environment, "NCCL_P2P_DISABLE") == "1") {
    finding.severity = Severity::warning;
    finding.remedy += ". NCCL_P2P_DISABLE=1 is set, which protects NCCL but no other copy between GPUs.";
  } else {
    finding.remedy += ". Until then, keep NCCL off that path:";
    finding.commands = {"export NCCL_P2P_DISABLE=1"};
  }
  return {finding};
}

Findings infiniband_findings(const ServerFacts& facts) {
  Findings findings;
  const Strings down = infiniband_ports_where(facts, [](const InfinibandPort& port) {
    return !port.is_active() && !port.state.empty() && port.has_device_node != false;
  });
  if (!down.empty()) {
    Finding& finding = findings.emplace_back(make_finding(
        Code::infiniband_unusable, "port down",
        fmt::format("{} not active", down.size() == 1 ? "an InfiniBand port is"
                                                      : counted(down.size(), "InfiniBand port") + " are"),
        {listing(down, 4) + "."}));
    const bool lacks_manager = !infiniband_ports_where(facts, [](const InfinibandPort& port) {
                                  return port.state == "INIT";
                                }).empty();
    finding.remedy =
        lacks_manager
            ? "A port stays in INIT until a subnet manager sets it up. Start one on the fabric, such as "
              "opensm."
            : "Nothing for a port that is not meant to be used. Otherwise check its cable and the switch.";
  }
  const Strings missing = infiniband_ports_where(
      facts, [](const InfinibandPort& port) { return port.is_active() && port.has_device_node == false; });
  // A container may be given only some adapters.
  const bool has_usable_port = any_where(facts.server.infiniband, [](const InfinibandPort& port) {
    return port.is_active() && port.has_device_node == true;
  });
  if (!missing.empty() && !has_usable_port) {
    findings.push_back(missing_adapters_finding(facts, missing));
  }
  return findings;
}

}  // namespace gpuprobe::diagnose

#pragma once

#include <optional>
#include <string>
#include <vector>

namespace gpuprobe::host {

struct NumaTopology {
  /// The nodes that have processors.
  std::vector<int> nodes;
  /// The nodes on which this process may run, and those from which it may take memory.
  std::vector<int> cpu_nodes;
  std::vector<int> memory_nodes;
};

NumaTopology describe_numa();

/// What is near a PCI device, as far as the system says.
struct DevicePlace {
  std::optional<int> node;
  std::optional<std::string> cpus;
};

DevicePlace locate_device(const std::string& pci_bus_id);

/// Binds this process's CPU and memory to a node, within its cpuset. Returns what prevented that, if
/// anything.
std::optional<std::string> bind_to_node(int node);

}  // namespace gpuprobe::host

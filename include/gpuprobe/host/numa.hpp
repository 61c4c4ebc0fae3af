#pragma once

#include <optional>
#include <string>

#include "gpuprobe/report/copy.hpp"

namespace gpuprobe {

/// The machine's nodes, and those that this process is bound to.
Copy describe_numa();
/// Fills in the node and the processors that are near a PCI device.
void locate_device(const std::string& pci_bus_id, Transfers& transfers);
/// Binds this process's CPU and memory to a node, within its cpuset. Returns what prevented that, if
/// anything.
std::optional<std::string> bind_to_node(int node);

}  // namespace gpuprobe

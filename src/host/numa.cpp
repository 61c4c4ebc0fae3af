#include "gpuprobe/host/numa.hpp"

#include <numa.h>
#include <numaif.h>

#include <memory>

#include "gpuprobe/util/error.hpp"
#include "gpuprobe/util/file.hpp"

namespace gpuprobe::host {
namespace {

using Bitmask = std::unique_ptr<bitmask, decltype(&numa_bitmask_free)>;

Bitmask owned_mask(bitmask* mask) { return {mask, numa_bitmask_free}; }

bool has_bit(const bitmask* mask, int bit) {
  return numa_bitmask_isbitset(mask, static_cast<unsigned>(bit)) != 0;
}

}  // namespace

NumaTopology describe_numa() {
  NumaTopology machine;
  // Container runtimes often forbid the memory policy calls, but still show the topology.
  const Bitmask memory = numa_available() == 0 ? owned_mask(numa_get_membind()) : owned_mask(nullptr);
  const Bitmask allowed = owned_mask(numa_allocate_cpumask());
  const Bitmask cpus = owned_mask(numa_allocate_cpumask());
  numa_sched_getaffinity(0, allowed.get());
  for (int node = 0; node <= numa_max_node(); ++node) {
    if (!path_exists(fmt::format("/sys/devices/system/node/node{}", node)) ||
        numa_node_to_cpus(node, cpus.get()) != 0) {
      continue;
    }
    if (!memory || has_bit(memory.get(), node)) {
      machine.memory_nodes.push_back(node);
    }
    if (numa_bitmask_weight(cpus.get()) != 0) {
      machine.nodes.push_back(node);
    }
    for (int cpu = 0; cpu < static_cast<int>(cpus->size); ++cpu) {
      if (has_bit(cpus.get(), cpu) && has_bit(allowed.get(), cpu)) {
        machine.cpu_nodes.push_back(node);
        break;
      }
    }
  }
  return machine;
}

DevicePlace locate_device(const std::string& pci_bus_id) {
  const fs::path device = fs::path("/sys/bus/pci/devices") / pci_bus_id;
  const auto node = parse_integer<int>(read_system_file(device / "numa_node").value_or(""));
  return {.node = node >= 0 ? node : std::nullopt, .cpus = read_system_file(device / "local_cpulist")};
}

std::optional<std::string> bind_to_node(int node) {
  if (numa_available() != 0) {
    return "this process may not set a memory policy; in a container, add the SYS_NICE capability";
  }
  // The kernel cuts both requests down to the cpuset, and refuses if nothing is left.
  const Bitmask cpus = owned_mask(numa_allocate_cpumask());
  if (numa_node_to_cpus(node, cpus.get()) != 0 || numa_sched_setaffinity(0, cpus.get()) != 0) {
    return "its processors are outside this process's cpuset";
  }
  const Bitmask nodes = owned_mask(numa_allocate_nodemask());
  numa_bitmask_setbit(nodes.get(), static_cast<unsigned>(node));
  if (set_mempolicy(MPOL_BIND, nodes->maskp, nodes->size + 1) != 0) {
    return "it has no memory that this process may use";
  }
  return std::nullopt;
}

}  // namespace gpuprobe::host

#pragma once

#include "gpuprobe/report/gpu.hpp"
#include "gpuprobe/util/text.hpp"

namespace gpuprobe::report {

enum class Method { pageable, pinned, registered, mapped, gdrcopy, peer };
constexpr auto names_of(Method /*tag*/) {
  return std::array{"pageable", "pinned", "registered", "mapped", "gdrcopy", "peer"};
}

enum class Direction { to_device, to_host, to_peer };
constexpr auto names_of(Direction /*tag*/) { return std::array{"to_device", "to_host", "to_peer"}; }

struct CopyPoint {
  std::uint64_t size_bytes = 0;
  Millis setup{};
  std::optional<Millis> map;
  Millis first{};
  Distribution steady;
  double bytes_per_second = 0;

  static void fields(auto& self, auto&& visit) {
    visit("size_bytes", self.size_bytes, "Bytes in one copy.");
    visit("setup_ms", self.setup, "Allocating, pinning or registering a buffer of this size.");
    visit("map_ms", self.map, "Mapping it, for GDRCopy.");
    visit("first_ms", self.first,
          "The first copy with that buffer; at the smallest size, the process's first.");
    visit("steady", self.steady, "Later copies, each until it has finished.");
    visit("bytes_per_second", self.bytes_per_second, "Size over the steady median.");
  }
};

struct Curve {
  Method method = Method::pageable;
  Direction direction = Direction::to_device;
  std::optional<int> peer;
  std::optional<Millis> enable;
  std::optional<std::string> note;
  std::vector<CopyPoint> points;

  static void fields(auto& self, auto&& visit) {
    visit("method", self.method, "The kind of memory or of copy.");
    visit("direction", self.direction, "Which way.");
    visit("peer", self.peer, "Index of the other GPU.");
    visit("enable_ms", self.enable, "Enabling peer access; null where copies pass through the host.");
    visit("note", self.note, "Why it has no points, or stops early.");
    visit("points", self.points, "By size.");
  }
};

struct Crossover {
  Direction direction = Direction::to_device;
  Method below = Method::pageable;
  Method above = Method::pageable;
  std::uint64_t low_bytes = 0;
  std::uint64_t high_bytes = 0;

  static void fields(auto& self, auto&& visit) {
    visit("direction", self.direction, "Which way.");
    visit("below", self.below, "The faster method for smaller copies.");
    visit("above", self.above, "The method that overtakes it.");
    visit("low_bytes", self.low_bytes, "The last size at which the first is clearly faster.");
    visit("high_bytes", self.high_bytes, "The first size at which the second is.");
  }
};

struct MethodAdvice {
  Direction direction = Direction::to_device;
  std::uint64_t from_bytes = 0;
  std::uint64_t to_bytes = 0;
  std::vector<Method> methods;

  static void fields(auto& self, auto&& visit) {
    visit("direction", self.direction, "Which way.");
    visit("from_bytes", self.from_bytes, "The smallest size that was measured in this range.");
    visit("to_bytes", self.to_bytes, "The largest.");
    visit("methods", self.methods, "Those that no other clearly beats anywhere in it.");
  }
};

struct Payback {
  Method method = Method::pinned;
  Direction direction = Direction::to_device;
  std::uint64_t size_bytes = 0;
  std::optional<std::uint64_t> copies;

  static void fields(auto& self, auto&& visit) {
    visit("method", self.method, "pinned or registered.");
    visit("direction", self.direction, "Which way.");
    visit("size_bytes", self.size_bytes, "The buffer's size.");
    visit("copies", self.copies,
          "Copies after which it has paid for itself; null if it is not clearly faster.");
  }
};

struct NodeResult {
  int node = 0;
  std::optional<std::string> skipped;
  std::vector<Curve> curves;

  static void fields(auto& self, auto&& visit) {
    visit("node", self.node, "The NUMA node that CPU and memory were bound to.");
    visit("skipped", self.skipped, "Why it was not measured.");
    visit("curves", self.curves, "Pinned copies of the key sizes.");
  }
};

struct PcieLink {
  int generation = 0;
  int width = 0;
  int max_generation = 0;
  int max_width = 0;

  static void fields(auto& self, auto&& visit) {
    visit("generation", self.generation, "Generation while copies were running.");
    visit("width", self.width, "Lanes while copies were running.");
    visit("max_generation", self.max_generation, "The highest that both the GPU and the machine support.");
    visit("max_width", self.max_width, "The most lanes that they support.");
  }
};

struct Transfers {
  int gpu = 0;
  std::vector<Curve> curves;
  std::vector<Crossover> crossovers;
  std::vector<MethodAdvice> advice;
  std::vector<Payback> paybacks;
  std::optional<PcieLink> link;
  std::optional<int> node;
  std::optional<std::string> cpus;
  std::vector<NodeResult> nodes;
  std::string placement;
  std::optional<std::string> numactl;

  static void fields(auto& self, auto&& visit) {
    visit("gpu", self.gpu, "Index of the GPU.");
    visit("curves", self.curves, "One for each method and direction.");
    visit("crossovers", self.crossovers, "Where one method overtakes another.");
    visit("advice", self.advice, "Which method to use for which size.");
    visit("paybacks", self.paybacks, "When pinning pays for itself.");
    visit("link", self.link, "The PCIe link under load.");
    visit("numa_node", self.node, "The node that the GPU is attached to; null if the system does not say.");
    visit("cpus", self.cpus, "The processors near it.", vocabulary);
    visit("nodes", self.nodes, "The key sizes from each node, where there are several.");
    visit("placement", self.placement, "The verdict on NUMA placement.");
    visit("numactl", self.numactl, "The command prefix that binds a program to the best node.", vocabulary);
  }
};

struct Copy {
  std::vector<int> nodes;
  std::vector<int> cpu_nodes;
  std::vector<int> memory_nodes;
  std::vector<Transfers> gpus;

  static void fields(auto& self, auto&& visit) {
    visit("nodes", self.nodes, "The machine's NUMA nodes that have processors.");
    visit("cpu_nodes", self.cpu_nodes, "Those on which this process may run.");
    visit("memory_nodes", self.memory_nodes, "Nodes from which it may take memory.");
    visit("gpus", self.gpus, "Results for each GPU.");
  }
};

}  // namespace gpuprobe::report

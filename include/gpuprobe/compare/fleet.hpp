#pragma once

#include <map>
#include <set>

#include "gpuprobe/report/timings.hpp"

namespace gpuprobe::compare {

using namespace report;

/// Keeps the little of each report that is needed to compare many.
class FleetCensus {
 public:
  /// `source` is where the report was read. It also names a node that has neither a label nor a host name.
  void add(const Report& report, const std::string& source);
  [[nodiscard]] Fleet result() const;

  struct Reading {
    std::uint32_t node;
    int gpu;
    Millis median;
    Millis fastest;
  };
  struct Node {
    std::string name;
    std::string source;
    /// Most nodes share a setup, so each is stored once.
    const Facts* setup;
  };
  struct Group {
    std::set<std::uint32_t> nodes;
    std::uint64_t gpus = 0;
    /// In the order in which reports have them.
    std::vector<std::pair<PhaseName, std::vector<Reading>>> phases;
  };

 private:
  void count_findings(const Report& report, const std::string& node);

  std::vector<Node> nodes_;
  std::set<Facts> setups_;
  /// By model, then command.
  std::map<std::pair<std::string, CommandName>, Group> groups_;
  std::map<std::string, FindingCount> findings_;
};

}  // namespace gpuprobe::compare

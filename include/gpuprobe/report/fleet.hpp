#pragma once

#include <map>

#include "gpuprobe/report/finding.hpp"
#include "gpuprobe/report/phases.hpp"

namespace gpuprobe::report {

struct PhaseSpread {
  PhaseName phase;
  std::uint64_t count = 0;
  Millis min{};
  Millis median{};
  Millis p90{};
  Millis p99{};
  Millis max{};

  static void fields(auto& self, auto&& visit) {
    visit("phase", self.phase, "What was timed.");
    visit("count", self.count, "GPUs that have a figure.");
    visit("min_ms", self.min, "The fastest GPU's median.");
    visit("median_ms", self.median, "The median over GPUs.");
    visit("p90_ms", self.p90, "90th percentile.");
    visit("p99_ms", self.p99, "99th percentile.");
    visit("max_ms", self.max, "The slowest.");
  }
};

struct Outlier {
  std::string node;
  int gpu = 0;
  PhaseName phase;
  Millis time{};
  Millis typical{};
  Strings differences;
  std::string report;

  static void fields(auto& self, auto&& visit) {
    visit("node", self.node, "The node's label, or else its host name.", vocabulary);
    visit("gpu", self.gpu, "Its slowest GPU.");
    visit("phase", self.phase, "The phase that loses most time.");
    visit("time_ms", self.time, "Its figure.");
    visit("typical_ms", self.typical, "The group's median.");
    visit("differences", self.differences, "Where its setup differs from that of most of the group.");
    visit("report", self.report, "Where its report was read.");
  }
};

struct FleetGroup {
  std::string model;
  CommandName command;
  std::uint64_t nodes = 0;
  std::uint64_t gpus = 0;
  std::vector<PhaseSpread> phases;
  std::vector<Outlier> outliers;

  static void fields(auto& self, auto&& visit) {
    visit("model", self.model, "The GPU model.", vocabulary);
    visit("command", self.command, "The command that made these reports.");
    visit("nodes", self.nodes, "Reports in the group.");
    visit("gpus", self.gpus, "GPUs in them.");
    visit("phases", self.phases, "Each phase's distribution.");
    visit("outliers", self.outliers, "Nodes that are much slower than the rest, worst first.");
  }
};

struct FindingCount {
  std::string code;
  Severity severity = Severity::info;
  std::uint64_t nodes = 0;
  Strings examples;

  static void fields(auto& self, auto&& visit) {
    visit("code", self.code, "The finding.", vocabulary);
    visit("severity", self.severity, "Its highest severity.");
    visit("nodes", self.nodes, "Reports that have it.");
    visit("examples", self.examples, "The first few of their nodes.", vocabulary);
  }
};

struct Fleet {
  std::uint64_t reports = 0;
  std::vector<FleetGroup> groups;
  std::vector<FindingCount> findings;

  static void fields(auto& self, auto&& visit) {
    visit("reports", self.reports, "Reports that were read.");
    visit("groups", self.groups, "By GPU model.");
    visit("findings", self.findings, "How many nodes have each finding.");
  }
};

}  // namespace gpuprobe::report

#include "gpuprobe/compare/fleet.hpp"

#include <gtest/gtest.h>

#include "gpuprobe/report/lookup.hpp"
#include "unit/report/code_named.hpp"

namespace gpuprobe::compare {
namespace {

Report node_report(const std::vector<double>& driver_init_ms) {
  Report report{.command = Command::init, .gpus = {{.name = "H100"}}};
  for (const double ms : driver_init_ms) {
    add_sample(report.gpus[0], Phase::cold_start, Millis(2 * ms));
    add_sample(report.gpus[0], Phase::driver_init, Millis(ms));
  }
  return report;
}

Fleet usual_nodes_and(const Report& odd) {
  FleetCensus census;
  for (int node = 0; node < 9; ++node) {
    census.add(node_report({100.0 + node}), std::to_string(node));
  }
  census.add(odd, "all/odd.json");
  return census.result();
}

TEST(Fleet, HasAnOutlierOnlyIfEveryRunIsSlow) {
  const std::vector<std::pair<std::vector<double>, std::size_t>> cases{
      {{900, 900, 900}, 1}, {{140, 140, 140}, 0}, {{900, 900, 100, 900}, 0}, {{1, 1, 1}, 0}};
  for (const auto& [samples, outliers] : cases) {
    EXPECT_EQ(usual_nodes_and(node_report(samples)).groups.at(0).outliers.size(), outliers) << samples[0];
  }
}

TEST(Fleet, NamesAnOutliersPhaseAndSetup) {
  Report odd = node_report({900});
  odd.environment = {{"CUDA_MODULE_LOADING", "EAGER"}};
  const Outlier outlier = usual_nodes_and(odd).groups.at(0).outliers.at(0);
  EXPECT_EQ(outlier.phase.str(), "driver_init");
  EXPECT_EQ(outlier.report, "all/odd.json");
  EXPECT_EQ(outlier.differences, Strings{"CUDA_MODULE_LOADING: EAGER here, none on most nodes."});
}

TEST(Fleet, NamesANodeByTheBestThatItHas) {
  const std::vector<std::tuple<std::map<std::string, std::string>, std::optional<Host>, const char*>> cases{
      {{{"node", "n7"}}, Host{.name = "h"}, "n7"},
      {{{"rack", "3"}}, Host{.name = "h"}, "h (rack=3)"},
      {{}, std::nullopt, "odd.json"}};
  for (const auto& [labels, host, name] : cases) {
    Report odd = node_report({900});
    odd.labels = labels;
    odd.host = host;
    EXPECT_EQ(usual_nodes_and(odd).groups.at(0).outliers.at(0).node, name);
  }
}

TEST(Fleet, CountsAFindingOnceANode) {
  FleetCensus census;
  census.add({.findings = {{.code = code_named("a")},
                           {.code = code_named("a")},
                           {.code = code_named("b"), .severity = Severity::error}}},
             "1");
  census.add({.findings = {{.code = code_named("a")}}}, "2");
  const Fleet fleet = census.result();
  EXPECT_EQ(fleet.groups.at(0).model, "no GPU");
  EXPECT_EQ(fleet.findings.at(0).code, "b");
  EXPECT_EQ(fleet.findings.at(1).nodes, 2U);
  EXPECT_EQ(fleet.findings.at(1).examples, (Strings{"1", "2"}));
}

}  // namespace
}  // namespace gpuprobe::compare

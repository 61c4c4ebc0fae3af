#include "rule_cases.hpp"

namespace gpuprobe::diagnose::cases {
namespace {

Report quiet_fleet() {
  return {.command = Command::fleet, .fleet = Fleet{.reports = 9, .groups = {{.model = "H100"}}}};
}

void add_outlier(Report& report) {
  report.fleet->groups.front().outliers = {
      {.node = "n7", .phase = Phase::driver_init, .time = Seconds(3), .typical = Seconds(1)}};
}

TEST(FleetRules, EachRule) {
  expect_rules(quiet_fleet(),
               {
                   {"fleet-outlier", "n7 takes 3.00 s for driver init, where a typical H100 takes 1.00 s",
                    add_outlier, [](Report& r) { r.fleet->groups.front().outliers.clear(); }},
                   {"broken-report", "warning: cannot read n1.json",
                    [](Report& r) {
                      r.unreadable = {{"n1.json", "empty"}};
                    },
                    [](Report& r) { r.unreadable.clear(); }},
               });
}

TEST(FleetSummary, EachKindOfResult) {
  expect_summaries(
      quiet_fleet(),
      {
          {"Read 9 reports. No node stands out as slow.", unchanged},
          {"Read 9 reports. Much slower than the rest: n7.", add_outlier},
          {"Read 0 reports and skipped 1.",
           [](Report& r) {
             r.fleet = Fleet();
             r.unreadable.emplace_back();
           }},
          {"Read 9 reports. No node stands out as slow. The most common error is no-gpu, on 2 nodes.",
           [](Report& r) {
             r.fleet->findings = {{"gpu-busy", Severity::info, 5}, {"no-gpu", Severity::error, 2}};
           }},
      });
}

}  // namespace
}  // namespace gpuprobe::diagnose::cases

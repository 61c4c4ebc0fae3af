// Reports of `run` in a diff and in a fleet.
#include <gtest/gtest.h>

#include "gpuprobe/compare/diff.hpp"
#include "gpuprobe/compare/fleet.hpp"
#include "unit/report/saved_reports.hpp"

namespace gpuprobe::compare {
namespace {

Start start_with(const Profile& profile, double ready_ms = 10'000) {
  return {.wall = Seconds(100), .ready = Millis(ready_ms), .first_kernel = Seconds(1), .profile = profile};
}

Report run_of(const std::vector<Start>& starts) {
  return {.command = Command::run, .run = Run{.starts = starts}};
}

Profile importing_torch(double ms) { return {.imports = {{.package = "torch", .own = Millis(ms)}}}; }

Strings changed_causes(const Report& before, const Report& after) {
  Strings lines;
  for (const CauseChange& change : compare_reports(before, after).causes) {
    lines.push_back(fmt::format("{}: {} {} to {}", change.group, change.name, change.before.count(),
                                change.after.count()));
  }
  return lines;
}

Strings changed_causes(const Profile& before, const Profile& after) {
  return changed_causes(run_of({start_with(before)}), run_of({start_with(after)}));
}

std::optional<TimeChange> change_in_ready(const Report& before, const Report& after) {
  for (const TimeChange& change : compare_reports(before, after).times) {
    if (change.phase == Phase::ready) {
      return change;
    }
  }
  return std::nullopt;
}

TEST(RunDiff, NamesTheImportCompilerAndFileThatChangedLargestFirst) {
  Profile before = importing_torch(5000);
  before.causes = {{CauseKind::weights, "weights", "/v1/model.bin", "", Seconds(1)},
                   {CauseKind::network, "network", "hub", "", Seconds(2)}};
  Profile after = importing_torch(5000);
  after.imports.push_back({.package = "torchvision", .own = Seconds(7), .importer = "transformers"});
  after.causes = {{CauseKind::import, "imports", "transformers", "", Seconds(12)},
                  {CauseKind::weights, "weights", "/v2/model.bin", "", Seconds(4)},
                  {CauseKind::compile, "torch.compile", "Inductor", "", Seconds(16)}};
  EXPECT_EQ(changed_causes(before, after),
            (Strings{"torch.compile: Inductor 0 to 16000", "imports: torchvision 0 to 7000",
                     "weights: model.bin 1000 to 4000", "network: hub 2000 to 0"}));
}

TEST(RunDiff, LeavesOutSmallChangesAndMovedLines) {
  EXPECT_EQ(changed_causes(importing_torch(5000), importing_torch(5999)), Strings{});
  EXPECT_EQ(changed_causes(importing_torch(10), importing_torch(109)), Strings{});
  const auto loading_at = [](int line) {
    return Profile{.functions = {{.function = "load", .file = "app.py", .line = line, .time = Seconds(5)}}};
  };
  EXPECT_EQ(changed_causes(loading_at(10), loading_at(12)), Strings{});
  const auto sleeping_in = [](const std::string& site) {
    return Profile{.causes = {{CauseKind::sleep, "sleeping", site, "", Seconds(5)}}};
  };
  EXPECT_EQ(changed_causes(sleeping_in("settle (app.py:9)"), sleeping_in("settle (app.py:12)")), Strings{});
  EXPECT_EQ(changed_causes(Profile(), sleeping_in("settle (app.py:9)")),
            Strings{"sleeping: settle (app.py) 0 to 5000"});
}

TEST(RunDiff, TakesTheMedianOfTheLaterStarts) {
  const Start usual = start_with(importing_torch(1000));
  const Start slow = start_with(importing_torch(9000));
  EXPECT_EQ(changed_causes(run_of({usual}), run_of({slow, usual, slow, usual})), Strings{});
  EXPECT_EQ(changed_causes(run_of({usual}), run_of({usual, slow, usual, slow})),
            Strings{"imports: torch 1000 to 9000"});
}

TEST(RunDiff, AReportWithoutAProfileHasNoCausesToCompare) {
  const Report old = saved_report("run").report;
  const Report recent = run_of({start_with(importing_torch(5000))});
  EXPECT_EQ(changed_causes(old, recent), Strings{});
  EXPECT_FALSE(compare_reports(old, recent).times.empty());
}

TEST(RunDiff, ComparesReady) {
  const auto repeated = [](double ms) {
    return run_of({start_with({}, ms), start_with({}, ms - 10), start_with({}, ms), start_with({}, ms + 10)});
  };
  const TimeChange sure = change_in_ready(repeated(10'000), repeated(15'000)).value();
  EXPECT_EQ(sure.time.change, Change::slower);
  EXPECT_EQ(sure.time.after, Millis(15'000));
  EXPECT_FALSE(sure.single_sample);
  const TimeChange unsure = change_in_ready(repeated(10'000), run_of({start_with({}, 15'000)})).value();
  EXPECT_EQ(unsure.time.change, Change::inconclusive);
  EXPECT_TRUE(unsure.single_sample);
  EXPECT_FALSE(change_in_ready(repeated(10'000), run_of({{.wall = Seconds(1), .profile = Profile()}})));
}

TEST(RunDiff, FrameworkVersionsAreSetup) {
  const Diff diff = compare_reports(run_of({start_with({.software = {{"torch", "2.8.0"}}})}),
                                    run_of({start_with({.software = {{"torch", "2.9.0"}}})}));
  ASSERT_EQ(diff.setup.size(), 1U);
  EXPECT_EQ(diff.setup[0].name, "torch");
  EXPECT_EQ(diff.setup[0].after, "2.9.0");
}

TEST(RunFleet, ANodeThatIsReadyLateIsAnOutlier) {
  FleetCensus census;
  for (int node = 0; node < 9; ++node) {
    census.add(run_of({start_with({}, 10'000 + node)}), std::to_string(node));
  }
  census.add(run_of({start_with({}, 60'000)}), "slow.json");
  const FleetGroup group = census.result().groups.at(0);
  ASSERT_EQ(group.outliers.size(), 1U);
  EXPECT_EQ(group.outliers[0].node, "slow.json");
  EXPECT_EQ(group.outliers[0].phase.str(), "ready");
  EXPECT_EQ(group.outliers[0].time, Millis(60'000));
}

}  // namespace
}  // namespace gpuprobe::compare

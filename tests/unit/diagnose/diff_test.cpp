#include "rule_cases.hpp"

namespace gpuprobe::diagnose::cases {
namespace {

Report empty_diff() { return {.command = Command::diff, .diff = Diff{.command = Command::run}}; }

/// The time to ready goes from 10 s to `after`, and the import of torch by as much.
Edit ready_changed(Millis after, Change change, bool single_sample = false) {
  return [=](Report& r) {
    r.diff->times = {{"command", Phase::ready, {Seconds(10), after, Seconds(2), change}, single_sample}};
    r.diff->causes = {{"imports", "torch", Seconds(9), after - Seconds(1)}};
  };
}

TEST(DiffRules, EachRule) {
  const Edit slower = ready_changed(Seconds(40), Change::slower);
  const auto gated = [&](Report& r) {
    slower(r);
    r.diff->threshold_percent = 299;
    r.diff->setup = {{"torch", "2.8", "2.9"}};
  };
  const auto tolerate = [](Report& r) { r.diff->threshold_percent = 300; };
  expect_rules(
      empty_diff(),
      {
          {"regression", "info: command got slower in 1 phase", slower,
           ready_changed(Seconds(40), Change::inconclusive)},
          {"regression", "noise explains up to 2.00 s", slower, ready_changed(Seconds(4), Change::faster)},
          {"regression", "torch (imports) went from 9.00 s to 39.0 s", slower, tolerate},
          {"regression", "error:", gated, tolerate},
          {"regression", "torch: 2.8 before, 2.9 now", gated, tolerate},
          {"regression", "only one sample", ready_changed(Seconds(40), Change::slower, true), tolerate},
          {"regression", "k.so got worse",
           [](Report& r) {
             r.diff->files = {{"k.so", "native", "jit", true}};
           },
           [](Report& r) { r.diff->files.front().worse = false; }},
          {"regression", "not-ready is new",
           [](Report& r) {
             r.diff->findings = {{"not-ready", std::nullopt, "error", true}};
           },
           [](Report& r) { r.diff->findings.front().worse = false; }},
      });
}

TEST(DiffSummary, EachKindOfResult) {
  expect_summaries(empty_diff(),
                   {
                       {"No file changed. The setup is the same.", unchanged},
                       {"There is 1 change among the files. The setup differs in driver.",
                        [](Report& r) {
                          r.diff->files = {{"k.so"}};
                          r.diff->setup = {{"driver"}};
                        }},
                       {"No time changed by more than noise could explain. The setup is the same.",
                        [](Report& r) {
                          r.diff->times = {{"command", Phase::ready}};
                        }},
                   });
}

TEST(DiffSummary, ReadySpeaksForARunAndTheCauseIsNamed) {
  Report report = diagnosed(empty_diff(), ready_changed(Seconds(40), Change::slower));
  report = diagnosed(report, [](Report& r) {
    r.diff->times.push_back({"command", Phase::total, {Seconds(10), Seconds(90), {}, Change::slower}});
  });
  EXPECT_THAT(report.summary, testing::ContainsRegex("^Slower: [a-z ]*ready went from 10.0 s to 40.0 s"));
  EXPECT_THAT(report.summary, testing::HasSubstr("torch (imports) went from 9.00 s to 39.0 s"));
  EXPECT_THAT(report.summary, testing::Not(testing::HasSubstr("--repeat")));
  EXPECT_THAT(diagnosed(empty_diff(), ready_changed(Seconds(4), Change::faster)).summary,
              testing::StartsWith("Faster:"));
}

TEST(DiffSummary, OneSampleGivesTheChangeAndNoNoise) {
  for (const Change change : {Change::inconclusive, Change::slower}) {
    const std::string summary = diagnosed(empty_diff(), ready_changed(Seconds(25), change, true)).summary;
    EXPECT_THAT(summary, testing::HasSubstr("from 10.0 s to 25.0 s"));
    EXPECT_THAT(summary, testing::HasSubstr("--repeat"));
    EXPECT_THAT(summary, testing::Not(testing::HasSubstr("noise")));
  }
}

}  // namespace
}  // namespace gpuprobe::diagnose::cases

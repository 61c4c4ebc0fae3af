#include "gpuprobe/compare/diff.hpp"

#include <gtest/gtest.h>

#include "gpuprobe/report/file_identity.hpp"
#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/report/redact.hpp"
#include "unit/report/code_named.hpp"
#include "unit/report/saved_reports.hpp"

namespace gpuprobe::compare {
namespace {

File library(const std::string& path, Verdict verdict, std::uint64_t ptx_bytes = 0) {
  Target target{.arch = {80}, .verdict = verdict, .jit_ptx_bytes = ptx_bytes};
  if (verdict == Verdict::jit) {
    target.jit.emplace();
  }
  return {.path = path, .format = cuda::FileFormat::shared_library, .targets = {target}};
}

Report saved_scan(const Strings& targets, const std::vector<File>& files) {
  Report report{.command = Command::scan, .inputs = targets, .files = files};
  identify_files(report);
  return redacted(report, {});
}

/// A change for the worse ends in "!".
Strings described(const std::vector<FactChange>& changes) {
  Strings lines;
  for (const FactChange& change : changes) {
    lines.push_back(change.name + (change.worse ? "!" : ""));
  }
  return lines;
}

TEST(Diff, ListsTheFilesThatChanged) {
  const File token_a = library("1/ghp_Aaaaaaaaaaaaaaaa.so", Verdict::jit, 1000);
  const File token_b = library("1/ghp_Bbbbbbbbbbbbbbbb.so", Verdict::jit, 1000);
  const File jit = library("1/k.so", Verdict::jit, 1000);
  struct Case {
    std::vector<File> before;
    std::vector<File> after;
    Strings changes;
  };
  const std::vector<Case> cases{
      {{jit}, {library("2/k.so", Verdict::jit, 1000)}, {}},
      {{jit}, {library("1/k.so", Verdict::jit, 1090)}, {"k.so on sm_80"}},
      {{jit}, {library("1/k.so", Verdict::jit, 2000)}, {"k.so on sm_80!"}},
      {{jit}, {library("1/k.so", Verdict::unsupported)}, {"k.so on sm_80!"}},
      {{jit}, {library("1/k.so", Verdict::native)}, {"k.so on sm_80"}},
      {{jit}, {jit, library("2/k.so", Verdict::jit, 1000)}, {"2/k.so on sm_80!"}},
      {{token_a}, {token_b, token_a}, {"<secret>.so on sm_80!"}},
      {{token_a}, {token_b}, {"<secret>.so (2) on sm_80", "<secret>.so on sm_80!"}},
      {{}, {{.path = "1/unjudged.so"}}, {"unjudged.so"}},
  };
  for (const Case& one : cases) {
    const Diff diff = compare_reports(saved_scan({"1", "2"}, one.before), saved_scan({"1", "2"}, one.after));
    EXPECT_EQ(described(diff.files), one.changes);
  }
}

TEST(Diff, CountsOnlyANewErrorAmongFindings) {
  const Report before{
      .command = Command::init,
      .findings = {{.code = code_named("old"), .severity = Severity::error, .subject = "~/c"}}};
  const Report after{
      .command = Command::init,
      .findings = {{.code = code_named("old"), .severity = Severity::error, .subject = "/u/bob/c"},
                   {.code = code_named("bad"), .severity = Severity::error, .subject = "x"},
                   {.code = code_named("mild"), .severity = Severity::warning, .subject = "x"}}};
  EXPECT_EQ(described(compare_reports(before, after).findings), (Strings{"bad for x!", "mild for x"}));
}

TEST(Diff, KeepsApartFilesThatTheFirstFormatMaskedAlike) {
  const auto scan_with = [](const Strings& paths) {
    Report report{.command = Command::scan};
    for (const std::string& path : paths) {
      report.files.push_back(library(path, Verdict::jit, 1000));
      report.findings.push_back({.code = code_named("ptx-jit"), .subject = path});
    }
    return report;
  };
  const Diff diff =
      compare_reports(scan_with({"<secret>/k.so", "<secret>/k.so"}), scan_with({"a/k.so", "b/k.so"}));
  EXPECT_EQ(described(diff.files), Strings{});
  EXPECT_EQ(described(diff.findings), Strings{});
}

TEST(Diff, TellsAChangeInTimeFromNoise) {
  const auto timed = [](Phase phase, double ms) {
    Report report{.command = Command::init, .gpus = {Gpu()}};
    for (const double factor : {1.0, 0.99, 1.0, 1.01}) {
      add_sample(report.gpus[0], phase, Millis(ms * factor));
    }
    return report;
  };
  const std::vector<std::tuple<Phase, double, double, Change>> cases{
      {Phase::driver_init, 100, 200, Change::slower},
      {Phase::driver_init, 200, 100, Change::faster},
      {Phase::driver_init, 100, 110, Change::inconclusive},
      {Phase::first_launch, 0.1, 1, Change::inconclusive},
      {Phase::steady_launch, 0.1, 1, Change::slower}};
  for (const auto& [phase, before, after, change] : cases) {
    EXPECT_EQ(compare_reports(timed(phase, before), timed(phase, after)).times.at(0).time.change, change)
        << before << " to " << after;
  }
}

TEST(Diff, ComparesCopiesOnlyAtTheSameSizes) {
  const Report before = saved_report("copy").report;
  Report after = before;
  EXPECT_FALSE(compare_reports(before, after).times.empty());
  for (Curve& curve : after.copy->gpus.at(0).curves) {
    curve.points.resize(1);
  }
  EXPECT_TRUE(compare_reports(before, after).times.empty());
  EXPECT_EQ(described(compare_reports(before, after).setup), Strings{"copy sizes"});
}

TEST(Diff, RefusesReportsThatCannotBeCompared) {
  EXPECT_THROW(compare_reports({.command = Command::init}, {.command = Command::scan}), Error);
  EXPECT_THROW(compare_reports({.command = Command::fleet}, {.command = Command::fleet}), Error);
}

}  // namespace
}  // namespace gpuprobe::compare

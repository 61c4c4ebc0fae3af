// What each format does with text and findings that the saved reports do not have.
#include <gmock/gmock.h>

#include "saved_reports.hpp"
#include "unit/report/code_named.hpp"

namespace gpuprobe::render {
namespace {

using testing::HasSubstr;

Report report_with(Finding finding) { return {.command = Command::scan, .findings = {std::move(finding)}}; }

TEST(Formats, TextFromAReportCannotBecomeMarkup) {
  struct Case {
    std::string_view format;
    Finding finding;
    std::string expected;
  };
  const std::vector<Case> cases{
      {"markdown", {.summary = "<b>*x*"}, "&lt;b&gt;\\*x\\*"},
      {"markdown", {.summary = "@all"}, "@<!-- -->all"},
      {"markdown", {.evidence = {"1. item"}}, "- 1\\. item"},
      {"markdown", {.remedy = "Run `a_b` or c_d`"}, "Run `a_b` or c\\_d\\`"},
      {"markdown", {.remedy = "`a``b`"}, "`a`\\`b\\`"},
      {"markdown", {.commands = {"```"}}, "````sh\n```\n````"},
      {"html", {.summary = "<script>"}, "&lt;script&gt;"},
      {"html", {.remedy = "Run `a` or `b"}, "Run <code>a</code> or <code>b</code></p>"},
      {"junit", {.subject = "a&b"}, "name=\"a&amp;b\""},
      {"csv", {.subject = "=1+1"}, ",'=1+1,"},
      {"csv", {.subject = "a,\"b\""}, ",\"a,\"\"b\"\"\","},
      {"prometheus", {.subject = "a\"b"}, "subject=\"a\\\"b\""},
  };
  for (const Case& one : cases) {
    Strings renderings;
    for (const OutputFormat& format : output_formats()) {
      if (format.name == one.format) {
        renderings.push_back(format.render(report_with(one.finding)));
      }
    }
    EXPECT_THAT(renderings, testing::ElementsAre(HasSubstr(one.expected))) << one.format;
  }
}

TEST(Formats, JunitFollowsTheGate) {
  const std::vector<std::tuple<Finding, int, std::string>> cases{
      {{.severity = Severity::error}, 1, R"(tests="2" failures="1" errors="0" skipped="0")"},
      {{.severity = Severity::warning}, 0, R"(tests="2" failures="0" errors="0" skipped="0")"},
      {{.severity = Severity::warning}, 3, R"(tests="2" failures="0" errors="1" skipped="0")"},
      {{.severity = Severity::error, .waived = Waiver::ignore}, 0, R"(failures="0" errors="0" skipped="1")"},
  };
  for (const auto& [finding, status, counts] : cases) {
    Report report = report_with(finding);
    report.gate.exit_status = status;
    EXPECT_THAT(to_junit(report), HasSubstr(counts));
  }
}

TEST(Formats, ColourMarksTheSeverity) {
  const std::vector<std::pair<Severity, std::string>> cases{
      {Severity::error, "\x1b[1;31merror[x]\x1b[0m"},
      {Severity::warning, "\x1b[1;33mwarning[x]\x1b[0m"},
      {Severity::info, "\x1b[1;36minfo[x]\x1b[0m"}};
  for (const auto& [severity, tag] : cases) {
    EXPECT_THAT(to_text(lay_out(report_with({.code = code_named("x"), .severity = severity})), true),
                HasSubstr(tag));
  }
}

TEST(Formats, ManyFindingsOfOneCodeAreFolded) {
  Report report{.command = Command::scan, .findings = std::vector<Finding>(5, {.code = code_named("x")})};
  EXPECT_THAT(plain_text(report), testing::Not(HasSubstr("Also in")));
  report.findings.resize(7, {.code = code_named("x")});
  EXPECT_THAT(plain_text(report), HasSubstr("Also in the JSON report: 2 x (info)."));
}

TEST(Formats, TheWaterfallSumsUpManyFiles) {
  Report report = saved_reports().at("1.0/init");
  const Target target{
      .arch = report.gpus.front().arch.value(), .verdict = Verdict::jit, .jit = JitCost{.time = Seconds(1)}};
  report.files.assign(8, {.path = "k.so", .named = true, .targets = {target}});
  EXPECT_THAT(plain_text(report), testing::ContainsRegex("JIT of 2 more files +2.00 s"));
}

}  // namespace
}  // namespace gpuprobe::render

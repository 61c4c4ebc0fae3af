// The profile of `run` in each format, and the diff of two.
#include <gmock/gmock.h>

#include "saved_reports.hpp"
#include "unit/report/code_named.hpp"

namespace gpuprobe::render {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

/// Ready after 10 s of 20. `name` stands wherever the command's own words can.
Report profiled(const std::string& name = "x") {
  const Profile profile{
      .causes = {{CauseKind::compile, "torch.compile", "Inductor", "", Seconds(4)},
                 {CauseKind::import, "imports", name, name, Seconds(3)},
                 {CauseKind::weights, "weights", "/m/model.bin", "", Millis(1900)},
                 {CauseKind::compile, "torch.compile", "Dynamo", "", Seconds(1)},
                 {CauseKind::sleep, "sleeping", name, "", Millis(100)}},
      .milestones = {{name, Seconds(5)}, {"warm"}},
      .imports = {{name, name, Seconds(2), Seconds(3), name, name, true}},
      .functions = {{name, name, 7, "", name, Seconds(1)}},
      .caches = {{.name = "Inductor", .directory = name, .new_entries = 212, .ephemeral = true}},
      .data_files = {{.path = "/m/" + name,
                      .weights = true,
                      .bytes = 6'400'000'000,
                      .gpu_bytes = 6'400'000'000,
                      .memory = HostMemory::pageable,
                      .storage = Storage{"/m", "nfs4", true}}},
      .waits = {{.kind = WaitedFor::stale_lock, .object = name, .site = name, .holder = name}},
      .lanes = {{.pid = 7,
                 .name = name,
                 .rank = 0,
                 .end = Seconds(20),
                 .spans = {{CauseKind::import, name, Seconds(2), Seconds(3)}}}},
      .call_tree = {{0, "first", false, Seconds(4)},
                    {0, "second", false, Seconds(6)},
                    {1, name, true, Seconds(3)},
                    {1, "last", false, Seconds(1)}},
      .stack_spans = {{7, 7, 0, name, Seconds(2), Seconds(3)}},
      .software = {{"Python", "3.12.3"}, {"torch", name}}};
  return {.command = Command::run,
          .findings = {{.code = code_named("slow-import")}},
          .run = Run{.starts = {{.wall = Seconds(20), .ready = Seconds(10), .profile = profile}}}};
}

std::string html_of(const Report& report) { return to_html(lay_out(report)); }
std::string markdown_of(const Report& report) { return to_markdown(lay_out(report)); }

TEST(Profiles, CausesAreSharesOfReadyInTheOrderOfAStart) {
  const std::string text = plain_text(profiled());
  EXPECT_THAT(text, ContainsRegex("imports +3.00 s +30%.*weights +1.90 s +19%.*torch.compile +5.00 s +50%.*"
                                  "other +100 ms +1%"));
  EXPECT_THAT(text, HasSubstr("x at 5.00 s; warm never"));
  EXPECT_THAT(text, ContainsRegex("Inductor +miss +212 +the container"));
}

TEST(Profiles, ATicketHasEverySectionAndTheVersions) {
  const std::string ticket = markdown_of(profiled());
  for (const char* part : {"Inductor 4.00 s, Dynamo 1.00 s", "6.4 GB from x, read from nfs4, pageable",
                           "| x (late) | 2.00 s | 3.00 s |", "| x (x:7) | 1.00 s |", "| stale lock | x |",
                           "| x | 7 |", "| Python | 3.12.3 |"}) {
    EXPECT_THAT(ticket, HasSubstr(part));
  }
}

TEST(Profiles, FindingsComeFirstOnAPageAndLastOnATerminal) {
  const auto causes_then_findings = ContainsRegex("Where the time went.*slow-import");
  const auto findings_then_causes = ContainsRegex("slow-import.*Where the time went");
  EXPECT_THAT(html_of(profiled()), findings_then_causes);
  EXPECT_THAT(markdown_of(profiled()), findings_then_causes);
  EXPECT_THAT(plain_text(profiled()), causes_then_findings);
}

TEST(Profiles, LanesSpanTheWholeRun) {
  const std::string html = html_of(profiled());
  EXPECT_THAT(html, HasSubstr(R"(left:10.00%;width:15.00%" title="imports: x, 3.00 s")"));
  EXPECT_THAT(html, HasSubstr(R"(left:25.00%" title="x at 5.00 s")"));
}

TEST(Profiles, InTheIcicleABoxLiesUnderItsCaller) {
  const std::string html = html_of(profiled());
  EXPECT_THAT(html, HasSubstr(R"(left:40.00%;width:60.00%" title="second,)"));
  EXPECT_THAT(html, HasSubstr(R"(left:40.00%;width:30.00%" title="x,)"));
  EXPECT_THAT(html, HasSubstr(R"(left:70.00%;width:10.00%" title="last,)"));
}

TEST(Profiles, TheIcicleLeavesOutWrappersAndShortensLabels) {
  Report report = profiled();
  report.run->starts.front().profile->call_tree = {{0, "main (app.py)", false, Seconds(10)},
                                                   {1, "wrapper (lib.py)", false, Seconds(10)},
                                                   {2, "load (lib.py)", false, Seconds(10)},
                                                   {3, "import torch._dynamo.utils", true, Seconds(1)}};
  const std::string html = html_of(report);
  EXPECT_THAT(html, ContainsRegex("<b>main .app.py.</b>.*<b>load .lib.py.</b>.*<b>utils</b>"));
  EXPECT_THAT(html, testing::Not(HasSubstr("wrapper (lib.py)")));
}

TEST(Profiles, CausesAreInOrderOfTime) {
  Report report = profiled();
  report.run->starts.front().profile->causes = {
      {.kind = CauseKind::import, .group = "imports", .time = Seconds(6), .group_middle = Seconds(7)},
      {.kind = CauseKind::sleep, .group = "sleeping", .time = Seconds(4), .group_middle = Seconds(2)}};
  EXPECT_THAT(plain_text(report), ContainsRegex("sleeping +4.00 s.*imports +6.00 s"));
  report.run->starts.front().profile->causes = {
      {.kind = CauseKind::import, .group = "imports", .time = Seconds(9), .group_middle = Seconds(5.2)},
      {.kind = CauseKind::sleep, .group = "sleeping", .time = Seconds(1), .group_middle = Seconds(3)}};
  EXPECT_THAT(plain_text(report), ContainsRegex("imports +9.00 s.*sleeping +1.00 s"));
}

TEST(Profiles, TheTraceCarriesTheStacksOfEachStart) {
  Report report = profiled();
  report.run->starts.push_back(report.run->starts.front());
  const std::string trace = to_trace(report);
  EXPECT_THAT(trace,
              ContainsRegex(R"("name":"x","cat":"stack","ph":"X","pid":7,"tid":[0-9]+,"ts":2000000.0,)"));
  EXPECT_THAT(trace,
              ContainsRegex(R"("name":"x","cat":"stack","ph":"X","pid":7,"tid":[0-9]+,"ts":22000000.0,)"));
  EXPECT_THAT(trace, HasSubstr(R"("name":"x","cat":"import")"));
  EXPECT_THAT(trace, HasSubstr(R"("name":"x","ph":"i")"));
}

TEST(Profiles, EachStartHasARow) {
  Report report = profiled();
  report.run->starts.push_back(report.run->starts.front());
  report.run->starts.back().ready.reset();
  EXPECT_THAT(plain_text(report), ContainsRegex("1 +10.0 s +3.00 s +5.00 s.*2 +never .*Inductor miss"));
}

TEST(Profiles, HostileNamesStayText) {
  const Report report = profiled("<script>\"a|b\x1b[2J\n");
  for (const OutputFormat& format : every_format()) {
    EXPECT_THAT(format.render(report), Not(HasSubstr("\x1b"))) << format.name;
  }
  EXPECT_THAT(html_of(report), HasSubstr("&lt;script&gt;&quot;a|b"));
  EXPECT_THAT(html_of(report), Not(HasSubstr("<script")));
  EXPECT_THAT(html_of(report), Not(HasSubstr("\"a|b")));
  EXPECT_THAT(markdown_of(report), HasSubstr("a\\|b"));
  EXPECT_THAT(markdown_of(report), Not(HasSubstr("<script")));
  EXPECT_THAT(markdown_of(report), Not(HasSubstr("a|b")));
  EXPECT_THAT(to_trace(report), HasSubstr(R"("name":"<script>\"a|b)"));
}

TEST(Profiles, ReadyIsAMetricOnlyIfItWasReached) {
  Report report = profiled();
  EXPECT_THAT(to_prometheus(report), HasSubstr("phase=\"ready\"} 10\n"));
  report.run->starts.front().ready.reset();
  EXPECT_THAT(to_prometheus(report), Not(HasSubstr("phase=\"ready\"")));
}

Report diff_of_runs(bool single_sample) {
  return {.command = Command::diff,
          .diff = Diff{
              .times = {{"command", Phase::ready, {Seconds(24), Seconds(36), Millis(48'500)}, single_sample}},
              .causes = {{"imports", "torch", Seconds(5), Seconds(17)}}}};
}

TEST(DiffOfRuns, NamesTheCause) {
  EXPECT_THAT(plain_text(diff_of_runs(false)), ContainsRegex("imports +torch +5.00 s +17.0 s"));
}

TEST(DiffOfRuns, OneSampleGivesTheChangeAndNoNoiseFigure) {
  EXPECT_THAT(plain_text(diff_of_runs(false)), HasSubstr("±48.5 s"));
  EXPECT_THAT(to_prometheus(diff_of_runs(false)), HasSubstr("48.5"));
  const Report report = diff_of_runs(true);
  EXPECT_THAT(plain_text(report), HasSubstr("+50%"));
  for (const std::string& rendering :
       {plain_text(report), markdown_of(report), html_of(report), to_csv(report), to_prometheus(report)}) {
    EXPECT_THAT(rendering, Not(HasSubstr("48.5")));
  }
}

}  // namespace
}  // namespace gpuprobe::render

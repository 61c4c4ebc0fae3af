#include <fmt/format.h>

#include <set>

#include "gpuprobe/render/formats.hpp"
#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/util/escape.hpp"

namespace gpuprobe::render {
namespace {

std::string finding_details(const Finding& finding) {
  std::string details = escape_markup(finding.summary) + "\n";
  for (const auto& line : finding.evidence) {
    details += escape_markup(line) + "\n";
  }
  details += "Fix: " + escape_markup(finding.remedy);
  for (const auto& line : finding.commands) {
    details += "\n" + escape_markup(line);
  }
  return details;
}

}  // namespace

std::string to_junit(const Report& report) {
  std::string cases;
  std::map<std::string_view, int> counts;
  const auto add_case = [&](std::string_view group, const std::string& name, std::string_view outcome,
                            const std::string& message, const std::string& details) {
    ++counts["tests"];
    ++counts[outcome];
    const std::string attributes =
        outcome == "system-out" ? "" : fmt::format(R"( message="{}")", escape_markup(message));
    cases += fmt::format(
        "    <testcase classname=\"gpuprobe.{0}\" name=\"{1}\">\n      <{2}{3}>{4}</{2}>\n    </testcase>\n",
        escape_markup(group), escape_markup(name), outcome, attributes, details);
  };
  std::set<std::pair<std::string_view, std::optional<cuda::Arch>>> mentioned;
  for (const Finding& finding : report.findings) {
    const char* outcome =
        finding.waived ? "skipped" : (fails_gate(finding, report.gate) ? "failure" : "system-out");
    add_case(finding.code, finding.subject + (finding.arch ? " on " + finding.arch->str() : ""), outcome,
             finding.summary, finding_details(finding));
    mentioned.emplace(finding.subject, finding.arch);
  }
  for (const File& file : report.files) {
    for (const Target& target : file.targets) {
      if (!mentioned.contains({file.path, target.arch})) {
        add_case("files", file.path + " on " + target.arch.str(), "system-out", "",
                 std::string(name_of(target.verdict)));
      }
    }
  }
  // A run that ended badly must not look green, whatever the gate let through.
  add_case("result", report.command.str(),
           report.gate.exit_status != 0 && counts["failure"] == 0 ? "error" : "system-out", report.summary,
           escape_markup(report.summary));
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"gpuprobe {}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\" "
      "time=\"{:.3f}\">\n{}  </testsuite>\n</testsuites>\n",
      escape_markup(report.command.str()), counts["tests"], counts["failure"], counts["error"],
      counts["skipped"], Seconds(report.duration).count(), cases);
}

}  // namespace gpuprobe::render

#include <map>

#include "gpuprobe/diagnose/diagnose.hpp"
#include "gpuprobe/diagnose/rules.hpp"
#include "gpuprobe/report/statistics.hpp"
#include "gpuprobe/report/timings.hpp"

namespace gpuprobe::diagnose {
namespace {

/// What a finding is about, and how bad it is.
struct Standing {
  std::tuple<std::string, std::string, std::optional<cuda::Arch>> key;
  Severity severity;
  double ptx_bytes;
};

std::vector<Standing> standings_of(const Report& report) {
  std::map<std::string_view, const File*> files;
  for (const File& file : report.files) {
    files[file.path] = &file;
  }
  std::vector<Standing> standings;
  for (const Finding& finding : report.findings) {
    const auto file = files.find(finding.subject);
    const Target* target = file != files.end() ? find_target(*file->second, finding.arch) : nullptr;
    standings.push_back({{finding.code, lasting_name(report, finding.subject), finding.arch},
                         finding.severity,
                         target != nullptr ? static_cast<double>(target->jit_ptx_bytes) : 0});
  }
  return standings;
}

void waive_known(Report& report, const Report& baseline) {
  const auto by_key = [](const Standing& a, const Standing& b) { return a.key < b.key; };
  std::vector<Standing> known = standings_of(baseline);
  std::sort(known.begin(), known.end(), by_key);
  const std::vector<Standing> current = standings_of(report);
  for (std::size_t at = 0; at < current.size(); ++at) {
    const Standing& now = current[at];
    const auto [first, last] = std::equal_range(known.begin(), known.end(), now, by_key);
    if (std::any_of(first, last, [&](const Standing& then) {
          return now.severity <= then.severity && now.ptx_bytes <= then.ptx_bytes * tolerated_ptx_growth;
        })) {
      report.findings[at].waived = Waiver::baseline;
    }
  }
}

}  // namespace

Findings budget_findings(const Report& report) {
  Findings findings;
  const std::vector<Timing> timings =
      report.gate.budgets.empty() ? std::vector<Timing>() : timings_of(report);
  for (const Budget& budget : report.gate.budgets) {
    bool measured = budget.phase == Phase::file_jit;  // no files, no JIT
    for (const Timing& timing : timings) {
      if (timing.phase != budget.phase) {
        continue;
      }
      measured = true;
      const Gpu* gpu = find_gpu(report, timing.gpu.value_or(-1));
      const Millis jit =
          gpu != nullptr && budget.phase == Phase::cold_start ? total_jit(report, gpu->arch) : Millis{};
      if (const Millis time = std::max(timing.first.value_or(Millis{}), median(timing.samples)) + jit;
          time > budget.limit) {
        findings.push_back(make_finding("over-budget", subject_of(timing),
                                        fmt::format("{} takes {}, and its budget is {}", budget.phase.str(),
                                                    format_duration(time), format_duration(budget.limit)),
                                        {fmt::format("Measured for: {}.", subject_of(timing))}));
      }
    }
    if (!measured) {
      findings.push_back(
          make_finding("over-budget", budget.phase.str(),
                       budget.phase.str() + " was not measured, so its budget is not known to be met"));
    }
  }
  return findings;
}

void waive_findings(Report& report, const Report* baseline) {
  if (baseline != nullptr) {
    waive_known(report, *baseline);
  }
  for (Finding& finding : report.findings) {
    if (std::find(report.gate.ignored.begin(), report.gate.ignored.end(), finding.code) !=
        report.gate.ignored.end()) {
      finding.waived = Waiver::ignore;
    }
    if (finding.code == "unreadable-input") {
      finding.waived.reset();
    }
  }
}

int gate_status(const Report& report) {
  if (report.command == Command::run) {
    if (const Start* failed = failed_start(report.run.value())) {
      return failed->exit_status;
    }
  }
  if (!report.failures.empty()) {
    return exit_status::not_measured;
  }
  if (report.command == Command::fleet ? report.fleet.value().reports == 0 : !report.unreadable.empty()) {
    return exit_status::bad_input;
  }
  const bool failed = first_where(report.findings, [&](const Finding& finding) {
                        return fails_gate(finding, report.gate);
                      }) != nullptr;
  return failed ? exit_status::gate_failed : exit_status::fine;
}

}  // namespace gpuprobe::diagnose

#include "gpuprobe/diagnose/diagnose.hpp"

#include "gpuprobe/diagnose/rules.hpp"

namespace gpuprobe {
namespace {

void sort_files_by_cost(std::vector<File>& files) {
  const auto cost = [](const File& file) {
    std::tuple<bool, bool, std::uint64_t> worst{};
    for (const Target& target : file.targets) {
      const bool at_start = !target.on_demand && target.verdict != Verdict::native &&
                            file.format != "static_archive" && file.format != "object";
      worst = std::max(worst, {at_start, target.verdict == Verdict::unsupported && at_start && file.machine,
                               target.jit_ptx_bytes});
    }
    return worst;
  };
  std::sort(files.begin(), files.end(), [&](const File& a, const File& b) {
    return std::pair(cost(b), std::string_view(a.path)) < std::pair(cost(a), std::string_view(b.path));
  });
}

std::string overall_summary(const Report& report) {
  const bool measured =
      first_where(report.failures, [](const Failure& failure) { return !failure.gpu; }) == nullptr;
  if (!measured) {
    return fmt::format("Nothing could be measured: {}.",
                       explain_failure(report, report.failures.front()).summary);
  }
  if (report.run) {
    return run_summary(*report.run);
  }
  if (report.warm) {
    return warm_summary(report, *report.warm);
  }
  if (report.diff) {
    return diff_summary(*report.diff);
  }
  if (report.fleet) {
    return fleet_summary(report, *report.fleet);
  }
  if (report.copy) {
    return report.gpus.size() == 1
               ? report.gpus.front().summary
               : fmt::format("Transfers were timed on {}.", counted(report.gpus.size(), "GPU"));
  }
  return report.scan ? scan_summary(report) : init_summary(report);
}

void summarise_gpus(Report& report) {
  for (Gpu& gpu : report.gpus) {
    if (report.command == "init") {
      gpu.summary = gpu_summary(report, gpu);
    } else if (report.copy) {
      Transfers& transfers =
          *first_where(report.copy->gpus, [&](const Transfers& one) { return one.gpu == gpu.index; });
      analyse_transfers(transfers, *report.copy);
      gpu.summary = copy_summary(transfers);
    }
  }
}

}  // namespace

void diagnose(Report& report, const Report* baseline) {
  sort_files_by_cost(report.files);
  summarise_gpus(report);
  report.findings.clear();
  for (const auto rule :
       {failure_findings, file_findings, run_findings, warm_findings, copy_findings, diff_findings,
        fleet_findings, cache_findings, variable_findings, machine_findings, budget_findings}) {
    for (Finding& finding : rule(report)) {
      report.findings.push_back(std::move(finding));
    }
  }
  waive_findings(report, baseline);
  std::stable_sort(report.findings.begin(), report.findings.end(), [](const Finding& a, const Finding& b) {
    return std::pair(!a.waived, a.severity) > std::pair(!b.waived, b.severity);
  });
  report.summary = overall_summary(report);
  report.gate.exit_status = gate_status(report);
}

}  // namespace gpuprobe

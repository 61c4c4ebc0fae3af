#include "gpuprobe/diagnose/server_rules.hpp"
#include "gpuprobe/report/thresholds.hpp"

namespace gpuprobe::diagnose {
namespace {

using thresholds::slow_init;

std::string init_evidence(Millis init) { return fmt::format("Driver init takes {}.", format_duration(init)); }

/// `alone` is the time with one GPU visible, or else the same as `init`.
std::optional<Finding> slow_init_finding(const Driver& driver, Millis init, Millis alone) {
  Strings without_persistence;
  for (const Board& board : driver.boards) {
    if (board.persistence == false) {
      without_persistence.push_back(board.pci_bus_id);
    }
  }
  if (!without_persistence.empty()) {
    Finding finding = make_finding(
        Code::persistence_off, "driver",
        "persistence mode is off for " + counted(without_persistence.size(), "GPU"),
        {init_evidence(init), fmt::format("It is off for {}.", listing(without_persistence, 4))});
    finding.severity = init >= slow_init ? Severity::warning : Severity::info;
    return finding;
  }
  if (alone >= slow_init) {
    return make_finding(Code::slow_driver_init, "driver", "driver init is slow", {init_evidence(init)});
  }
  return std::nullopt;
}

void add_init_findings(const Report& report, const Driver& driver, Findings& findings) {
  const Gpu* timed = first_where(
      report.gpus, [](const Gpu& gpu) { return typical_run(gpu, Phase::driver_init).has_value(); });
  if (timed == nullptr) {
    return;
  }
  const Millis init = typical_run(*timed, Phase::driver_init).value_or(Millis{});
  const auto alone = typical_run(*timed, Phase::driver_init_one_gpu);
  const bool many = alone && init > 1.25 * *alone + Millis(20);
  if (many) {
    findings.push_back(make_finding(
        Code::many_gpus, "driver",
        fmt::format("driver init is slowed by all {} visible GPUs", report.visible_gpus.value_or(0)),
        {init_evidence(init), fmt::format("With one GPU visible it takes {}.", format_duration(*alone))}));
  }
  if (auto finding = slow_init_finding(driver, init, alone.value_or(init))) {
    findings.push_back(std::move(*finding));
  }
}

void add_suspend_finding(const Driver& driver, const Gpu& gpu, Findings& findings) {
  if (includes(driver.suspended_gpus, gpu.pci_bus_id)) {
    const std::string label = gpu_label(gpu.index);
    findings.push_back(make_finding(Code::gpu_suspended, label, label + " had to be woken",
                                    {fmt::format("sysfs showed {} as suspended.", gpu.pci_bus_id)}));
  }
}

void add_gpu_findings(const Report& report, const Driver& driver, const Gpu& gpu, Findings& findings) {
  const Board* board = find_board(report, gpu);
  if (board != nullptr && failure_of(report, gpu.index) == nullptr) {
    append(findings, sharing_findings(gpu, *board));
  }
  add_suspend_finding(driver, gpu, findings);
}

Finding dev_name_stub_finding(const std::string& stub) {
  Finding finding = make_finding(
      Code::stub_driver, "driver", "a program that opens libcuda.so gets the toolkit's stub",
      {fmt::format("The first libcuda.so on LD_LIBRARY_PATH is {}.", stub),
       "libcuda.so.1 is the real driver, so only programs that use the shorter name, as Numba can, fail."});
  finding.severity = Severity::warning;
  finding.remedy = fmt::format("Take {} off LD_LIBRARY_PATH.", stub.substr(0, stub.rfind('/')));
  return finding;
}

}  // namespace

Findings machine_findings(const Report& report) {
  Findings findings;
  if (!report.driver || report.gpus.empty()) {
    return findings;
  }
  const Driver& driver = *report.driver;
  add_init_findings(report, driver, findings);
  for (const Gpu& gpu : report.gpus) {
    add_gpu_findings(report, driver, gpu, findings);
  }
  for (const Board& board : driver.boards) {
    if (is_empty_mig_board(board)) {
      findings.push_back(
          make_finding(Code::mig_no_instance, board.pci_bus_id,
                       fmt::format("the {} at {} has MIG on and no instance", board.name, board.pci_bus_id),
                       {"NVML lists it, and CUDA cannot use it."}));
      findings.back().severity = Severity::warning;
    }
  }
  if (driver.library && contains(driver.library->path, "/compat") && report.failures.empty()) {
    findings.push_back(make_finding(Code::compat_driver, "driver",
                                    "a forward-compatibility libcuda is in use, and works",
                                    {fmt::format("The loader chose {}.", driver.library->path)}));
    findings.back().severity = Severity::info;
  }
  if (driver.stub_on_path) {
    findings.push_back(dev_name_stub_finding(*driver.stub_on_path));
  }
  if (driver.mps && !driver.mps->other_user) {
    findings.push_back(
        make_finding(Code::mps_active, "driver", "these figures may be those of an MPS client",
                     {fmt::format("There is an MPS control pipe in {}.", driver.mps->pipe_directory)}));
  }
  return findings;
}

Findings run_machine_findings(const Report& report) {
  Findings findings;
  const Run& run = report.run.value();
  if (run.starts.empty() || !report.driver || report.driver->boards.empty()) {
    return findings;
  }
  Millis init{};
  for (const Span& span : run.starts.front().spans) {
    init = std::max(init, span.phase == Phase::driver_init ? span.duration : Millis{});
  }
  if (auto finding = init >= slow_init ? slow_init_finding(*report.driver, init, init) : std::nullopt) {
    finding->time = init;
    findings.push_back(std::move(*finding));
  }
  for (const Gpu& gpu : report.gpus) {
    add_suspend_finding(*report.driver, gpu, findings);
  }
  return findings;
}

}  // namespace gpuprobe::diagnose

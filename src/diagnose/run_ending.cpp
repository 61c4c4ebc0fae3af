#include "gpuprobe/diagnose/run_rules.hpp"

namespace gpuprobe::diagnose {
namespace {

Finding call_error_finding(const Report& report, const CallError& error) {
  const std::string detail =
      fmt::format("{} returned {} in process {}", error.call, cuda::number_of(error.code), error.pid);
  if (error.after_fork && error.code == cuda::ErrorCode::not_initialized) {
    return make_finding("fork-after-init", "command",
                        "a process that was forked after cuInit tried to use CUDA", {detail + "."});
  }
  if (error.code != cuda::ErrorCode::no_binary_for_gpu &&
      error.code != cuda::ErrorCode::unsupported_ptx_version &&
      error.code != cuda::ErrorCode::jit_compilation_disabled) {
    return explain_failure(report,
                           {.phase = error.call == "cuInit" ? PhaseName(Phase::driver_init) : PhaseName(),
                            .code = error.code,
                            .detail = detail});
  }
  Strings files;
  for (const File& file : report.files) {
    if (first_where(file.targets,
                    [](const Target& target) { return target.verdict == Verdict::unsupported; }) != nullptr) {
      files.push_back(file.path);
    }
  }
  Finding finding =
      make_finding(error.code == cuda::ErrorCode::unsupported_ptx_version ? "ptx-too-new" : "no-kernel-image",
                   files.size() == 1 ? files.front() : "command",
                   error.code == cuda::ErrorCode::unsupported_ptx_version
                       ? "the program's PTX is too new for the driver"
                       : "the program has no code that loads on this GPU",
                   {detail + "."});
  if (!files.empty()) {
    finding.evidence.push_back(fmt::format("Of the loaded files, {} cannot load here.", listing(files, 5)));
  }
  return finding;
}

}  // namespace

void add_ending_findings(const Report& report, const Start& start, Findings& findings) {
  for (const CallError& error : start.errors) {
    Finding finding = call_error_finding(report, error);
    finding.severity = start.exit_status != 0 ? Severity::error : Severity::warning;
    if (first_where(findings, [&](const Finding& earlier) { return earlier.summary == finding.summary; }) ==
        nullptr) {
      findings.push_back(std::move(finding));
    }
  }
  if (start.exit_status != 0) {
    findings.push_back(
        make_finding("command-failed", "command",
                     start.signal ? fmt::format("the command was killed by signal {}", *start.signal)
                                  : fmt::format("the command exited with status {}", start.exit_status),
                     {fmt::format("That was after {}{}.", format_duration(start.wall),
                                  start.last_activity ? ", during " + *start.last_activity : "")}));
  }
}

}  // namespace gpuprobe::diagnose

#include "gpuprobe/diagnose/file_rules.hpp"
#include "gpuprobe/diagnose/run_rules.hpp"

namespace gpuprobe::diagnose {
namespace {

std::string will_pay_again(const Run& run) {
  if (run.starts.size() > 1) {
    const Start& next = run.starts[1];
    const Millis again = share_of(next, Phase::ptx_jit).total;
    return again > Millis{} ? fmt::format("The next start paid again: {}.", format_duration(again))
                            : "The next start hit the cache and compiled nothing.";
  }
  if (run.cold) {
    return "--cold gave it an empty private cache, so this is what a first start pays.";
  }
  const std::uint64_t stores = run.starts.front().cache_stores;
  return stores != 0
             ? fmt::format(
                   "The driver wrote {} to its cache, so the next start should not pay again while that "
                   "cache lasts.",
                   counted(stores, "entry"))
             : "The driver was not seen to write to its cache, so the next start will probably pay again.";
}

Finding observed_jit_finding(const Report& report, const Run& run, const Compilation& jit) {
  Finding finding = make_finding("ptx-jit", jit.source.value_or("PTX"),
                                 "the driver compiled PTX that is in no file on the list of loaded ones");
  const File* file = first_where(report.files, [&](const File& one) { return one.path == jit.source; });
  if (const Target* target =
          file != nullptr ? first_where(file->targets, [](const Target& one) { return one.jit.has_value(); })
                          : nullptr) {
    finding = jit_finding(report, *file, *target);
    finding.evidence.resize(1);
  } else if (jit.candidates.empty()) {
    finding.summary = "the driver compiled PTX that the program made or read at run time";
    finding.remedy = "Hand the driver a cubin in place of PTX, or keep the JIT cache between runs.";
  } else {
    finding.summary = "the driver compiled PTX of one of " + counted(jit.candidates.size(), "loaded file");
    finding.evidence = {fmt::format("These need JIT here: {}.", listing(jit.candidates, 5))};
  }
  finding.evidence.push_back(fmt::format("The driver's compiler ran for {}{} (measured).",
                                         format_duration(jit.time), jit.call ? ", inside " + *jit.call : ""));
  finding.evidence.push_back(will_pay_again(run));
  finding.severity = jit.time >= Seconds(1) ? Severity::error : Severity::warning;
  return finding;
}

}  // namespace

std::optional<Finding> compile_finding(const Start& start) {
  const Millis time = share_of(start, Phase::runtime_compile).total;
  Strings names;
  Strings evidence;
  for (const Compilation& compilation : start.compilations) {
    if (compilation.kind != Compilation::Kind::ptx_jit) {
      names.push_back(compilation.source.value_or(""));
      evidence.push_back(fmt::format(
          "{}: {} {}.", names.back(), format_duration(compilation.time),
          compilation.count == 0
              ? "(sampled)"
              : "in " + counted(compilation.count,
                                compilation.kind == Compilation::Kind::child ? "process" : "call")));
    }
  }
  if (names.empty()) {
    return std::nullopt;
  }
  const Millis gpu_work = share_of(start, Phase::gpu_work).total;
  if (start.launches.count != 0) {
    evidence.push_back(fmt::format("Launching, copying and waiting for the GPU took {} in all.",
                                   format_duration(gpu_work + share_of(start, Phase::first_launch).total)));
  }
  Finding finding = make_finding(
      "runtime-compile", names.front(),
      fmt::format("{} went to compiling with {}", format_duration(time), listing(names, 3)), evidence);
  finding.severity =
      time >= Seconds(1) || (time >= Millis(100) && time > gpu_work) ? Severity::warning : Severity::info;
  return finding;
}

Findings compilation_findings(const Report& report, const Run& run) {
  Findings findings;
  const Start& start = run.starts.front();
  for (const Compilation& compilation : start.compilations) {
    if (compilation.kind == Compilation::Kind::ptx_jit) {
      findings.push_back(observed_jit_finding(report, run, compilation));
    }
  }
  if (auto finding = compile_finding(start)) {
    findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace gpuprobe::diagnose

#include <fmt/format.h>

#include "gpuprobe/diagnose/file_rules.hpp"
#include "gpuprobe/diagnose/installation_rules.hpp"

namespace gpuprobe::diagnose {
namespace {

std::string arch_summary(const Report& report, cuda::Arch arch) {
  std::map<Verdict, std::size_t> counts;
  for (const File& file : report.files) {
    if (const Target* target = find_target(file, arch)) {
      ++counts[target->verdict];
    }
  }
  if (counts[Verdict::native] == report.files.size()) {
    return fmt::format("On {}, {} natively.", arch.str(),
                       report.files.size() == 1
                           ? "the one file with device code runs"
                           : fmt::format("all {} files with device code run", report.files.size()));
  }
  Strings parts;
  if (const std::size_t count = counts[Verdict::unsupported]; count != 0) {
    parts.push_back(counted(count, "file") + " cannot load");
  }
  if (const std::size_t count = counts[Verdict::jit]; count != 0) {
    const Millis time = total_jit(report, arch);
    parts.push_back(fmt::format(
        "{} will JIT{}", counted(count, "file"),
        time > Millis{} ? fmt::format(" (an estimated {} if all are used)", format_duration(time)) : ""));
  }
  if (const std::size_t count = counts[Verdict::native]; count != 0) {
    parts.push_back(counted(count, "file") + " will run natively");
  }
  return fmt::format("On {}, {}.", arch.str(), listing(parts));
}

/// The worst thing that stands between a target and the GPU, whatever its device code.
std::optional<std::string> obstacle_summary(const Report& report) {
  const Findings findings = installation_findings(report);
  const Finding* worst = nullptr;
  for (const Finding& finding : findings) {
    const bool obstacle = finding.severity > Severity::info && finding.code != "no-bytecode";
    if (obstacle && (worst == nullptr || finding.severity > worst->severity)) {
      worst = &finding;
    }
  }
  if (worst == nullptr) {
    return std::nullopt;
  }
  return fmt::format("Use of the GPU {} fail: {}.", worst->severity == Severity::error ? "will" : "may",
                     worst->summary);
}

}  // namespace

std::string scan_summary(const Report& report) {
  const Scan scan = report.scan.value_or(Scan());
  Strings sentences;
  const auto obstacle = obstacle_summary(report);
  if (obstacle) {
    sentences.push_back(*obstacle);
  }
  if (!report.unreadable.empty()) {
    sentences.push_back(fmt::format("{} could not be read, so this result is incomplete.",
                                    counted(report.unreadable.size(), "input")));
  }
  if (report.files.empty()) {
    sentences.push_back(fmt::format("No device code was found in {}.", counted(scan.files_seen, "file")));
  } else if (scan.archs.empty()) {
    sentences.push_back(
        fmt::format("Device code was found in {}. With --arch, gpuprobe says how it would load.",
                    counted(report.files.size(), "file")));
  } else {
    if (obstacle) {
      sentences.emplace_back("The rest is about the device code alone.");
    }
    for (const cuda::Arch arch : scan.archs) {
      sentences.push_back(arch_summary(report, arch));
    }
  }
  return join(sentences, " ");
}

}  // namespace gpuprobe::diagnose

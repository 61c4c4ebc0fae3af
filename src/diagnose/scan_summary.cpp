#include <fmt/format.h>

#include "gpuprobe/diagnose/file_rules.hpp"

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

}  // namespace

std::string scan_summary(const Report& report) {
  const Scan scan = report.scan.value_or(Scan());
  Strings sentences;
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
    for (const cuda::Arch arch : scan.archs) {
      sentences.push_back(arch_summary(report, arch));
    }
  }
  return join(sentences, " ");
}

}  // namespace gpuprobe::diagnose

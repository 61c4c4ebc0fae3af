#include "gpuprobe/diagnose/rules.hpp"

namespace gpuprobe {
namespace {

std::string whole_percent(double share) {
  return fmt::format("{:.0f}%", std::min(share * 100, share < 1 ? 99.0 : 100.0));
}

Strings files_with(const Report& report, std::optional<Arch> arch, Verdict verdict) {
  Strings names;
  for (const File& file : report.files) {
    if (const Target* target = find_target(file, arch);
        target != nullptr && target->verdict == verdict && !target->on_demand && is_loaded_as_it_is(file)) {
      names.push_back(base_name(file.path));
    }
  }
  return names;
}

std::string arch_summary(const Report& report, Arch arch) {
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

std::string gpu_summary(const Report& report, const Gpu& gpu) {
  const auto start = first_run(gpu, phase::cold_start);
  const Failure* failure = failure_of(report, gpu.index);
  const std::string trouble =
      failure != nullptr ? fmt::format(" Measuring failed in {}.", phase_label(failure->phase)) : "";
  if (!start) {
    return "Cold start could not be measured." + trouble;
  }
  const Millis jit = total_jit(report, gpu.arch);
  std::string text = fmt::format("Cold start takes {}{}. ",
                                 jit_basis(report, gpu.arch) == Basis::estimated ? "an estimated " : "",
                                 format_duration(*start + jit));
  const Strings compiled = files_with(report, gpu.arch, Verdict::jit);
  if (!compiled.empty()) {
    text +=
        fmt::format("{} of it is PTX JIT for {}.", whole_percent(jit / (*start + jit)), listing(compiled, 3));
  } else {
    const auto share = [&](const char* phase) {
      return whole_percent(first_run(gpu, phase).value_or(Millis{}) / *start);
    };
    text += fmt::format("{} of it is driver init and {} the context.", share(phase::driver_init),
                        share(phase::context_create));
  }
  if (const Strings broken = files_with(report, gpu.arch, Verdict::unsupported); !broken.empty()) {
    text += fmt::format(" {} cannot load here.", listing(broken, 3));
  } else if (compiled.empty() && !report.inputs.empty()) {
    text += report.files.empty() ? " No device code was found in the files named."
                                 : " The files named add no JIT.";
  }
  return text + trouble;
}

std::string init_summary(const Report& report) {
  if (report.gpus.size() == 1) {
    return report.gpus.front().summary;
  }
  const Gpu* slowest = nullptr;
  Samples times;
  for (const Gpu& gpu : report.gpus) {
    if (const auto start = first_run(gpu, phase::cold_start)) {
      times.push_back(*start + total_jit(report, gpu.arch));
      slowest = times.back() == *std::max_element(times.begin(), times.end()) ? &gpu : slowest;
    }
  }
  if (slowest == nullptr) {
    return "Cold start could not be measured on any GPU.";
  }
  return fmt::format("{} of {} GPUs were measured. The slowest is {}. {}", times.size(), report.gpus.size(),
                     gpu_label(slowest->index), slowest->summary);
}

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
    for (const Arch arch : scan.archs) {
      sentences.push_back(arch_summary(report, arch));
    }
  }
  return join(sentences, " ");
}

}  // namespace gpuprobe

// The findings and the summary of `warm`.
#include "gpuprobe/diagnose/rules.hpp"

namespace gpuprobe::diagnose {

Findings warm_findings(const Report& report) {
  Findings findings;
  const Warm& warm = report.warm.value();
  const std::string cache = report.cache && report.cache->path ? *report.cache->path : "the JIT cache";
  std::map<std::string, std::uint64_t> missing;
  for (const WarmModule& module : warm.modules) {
    if (module.state == WarmModule::State::missing && warm.mode != Warm::Mode::dry_run && !warm.refused) {
      ++missing[module.file];
    }
  }
  for (const auto& [file, count] : missing) {
    findings.push_back(make_finding(
        Code::cache_miss, file,
        fmt::format("{} has {} that would be compiled again", base_name(file), counted(count, "module")),
        {fmt::format("A fresh process did not find them in {}.", cache)}));
    if (warm.mode == Warm::Mode::fill) {
      findings.back().remedy =
          "Check that the disk has room and that CUDA_CACHE_MAXSIZE is large enough, then run `gpuprobe "
          "warm` again.";
    }
  }
  if (warm.sharing_obstacle) {
    findings.push_back(make_finding(Code::cache_not_shared, cache, "other users cannot hit this cache",
                                    {*warm.sharing_obstacle}));
  }
  return findings;
}

std::string warm_summary(const Report& report) {
  const Warm& warm = report.warm.value();
  using State = WarmModule::State;
  const std::string all = counted(warm.modules.size(), "module");
  const std::size_t missing = count_modules(warm, State::missing);
  const std::size_t compiled = count_modules(warm, State::compiled);
  const std::size_t failed = count_modules(warm, State::failed);
  if (warm.modules.empty()) {
    return report.failures.empty() ? "There is nothing to compile for these files on this machine."
                                   : "Nothing was compiled, because a worker failed.";
  }
  if (warm.refused) {
    return "Nothing was compiled, because the cache could not keep the result.";
  }
  if (missing + compiled + failed == 0) {
    return fmt::format("The cache is warm: it has {} of {}, and loading takes {}.", warm.modules.size(), all,
                       format_duration(load_time(warm)));
  }
  if (warm.mode == Warm::Mode::dry_run) {
    return fmt::format("{} of {} would be compiled, in an estimated {}.", missing, all,
                       format_duration(warm.expected.value_or(Millis{})));
  }
  if (warm.mode == Warm::Mode::check) {
    return fmt::format("The cache is not warm: it lacks {} of {}.", missing + failed, all);
  }
  const std::string done =
      fmt::format("Compiled {} of {} in {}.", compiled, all, format_duration(report.duration));
  if (missing + failed != 0) {
    return fmt::format("{} The cache still lacks {}.", done, missing + failed);
  }
  // Processes that compile side by side slow each other, so their sum can exceed what one would take alone.
  return fmt::format("{} A start now spends {} on them instead of {}{}.", done,
                     format_duration(load_time(warm)), warm.jobs > 1 ? "up to " : "",
                     format_duration(compile_time(warm)));
}

}  // namespace gpuprobe::diagnose

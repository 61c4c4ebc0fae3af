#include "gpuprobe/diagnose/rules.hpp"
#include "gpuprobe/host/variables.hpp"

namespace gpuprobe {
namespace {

/// What the files under `prefix` need in the cache of the GPU that needs most.
std::uint64_t needed_cache_bytes(const Report& report, std::string_view prefix) {
  std::map<Arch, std::uint64_t> by_arch;
  std::uint64_t most = 0;
  for (const File& file : report.files) {
    for (const Target& target : file.targets) {
      if (const JitCost* cost = startup_jit(file, target.arch);
          cost != nullptr && file.path.starts_with(prefix)) {
        most = std::max(most, by_arch[target.arch] += cost->cache_bytes.value_or(0));
      }
    }
  }
  return most;
}

/// The faults that make a cache useless, whatever needs it.
Findings broken_cache_findings(const JitCache& cache, const std::string& subject, std::uint64_t needed) {
  if (cache.disabled) {
    return {make_finding("jit-cache-disabled", subject,
                         "the JIT cache is off, so PTX is compiled at every start",
                         {"CUDA_CACHE_DISABLE is set."})};
  }
  if (!cache.path) {
    return {make_finding("jit-cache-no-home", subject,
                         "the JIT cache has no directory, so PTX is compiled at every start",
                         {"Neither CUDA_CACHE_PATH nor HOME is set."})};
  }
  if (cache.unwritable) {
    return {make_finding("jit-cache-unwritable", subject,
                         "the JIT cache cannot be written, so PTX is compiled at every start",
                         {*cache.unwritable})};
  }
  constexpr std::uint64_t smallest_useful = 1 * MiB;
  if (cache.max_bytes >= std::max(needed, smallest_useful)) {
    return {};
  }
  Finding finding =
      make_finding("jit-cache-too-small", subject,
                   fmt::format("the JIT cache may hold only {}", format_bytes(cache.max_bytes)),
                   {needed != 0 ? fmt::format("It needs room for about {}.", format_bytes(needed))
                                : "That is too little for most libraries."});
  finding.commands = {fmt::format("export CUDA_CACHE_MAXSIZE={}", largest_cache_bytes)};
  if (needed > largest_cache_bytes) {
    finding.evidence.emplace_back(
        "That is more than the driver allows, so each program needs a cache of its own.");
  }
  return {finding};
}

Findings own_cache_findings(const Report& report, const JitCache& cache) {
  const bool compiled = report.run && first_where(report.run->starts, [](const Start& start) {
                                        return share_of(start, phase::ptx_jit).total > Millis{};
                                      }) != nullptr;
  std::uint64_t needed = needed_cache_bytes(report, "");
  const bool matters = report.run ? compiled : needed != 0;
  if (report.command != "init" && !matters) {
    return {};
  }
  if (report.warm) {
    needed = report.warm->needed_bytes != 0 ? cache.used_bytes.value_or(0) + report.warm->needed_bytes : 0;
  }
  const std::string subject = cache.path.value_or("JIT cache");
  Findings findings = broken_cache_findings(cache, subject, needed);
  if (!findings.empty()) {
    findings.front().severity = report.warm && report.warm->refused ? Severity::error : Severity::warning;
    return findings;
  }
  const std::string where =
      fmt::format("{} is on {}.", subject, cache.file_system.value_or("an unknown file system"));
  if (cache.ephemeral) {
    findings.push_back(make_finding("jit-cache-ephemeral", subject,
                                    "the JIT cache goes away with this container",
                                    {where + " That is the container's own storage, not a volume."}));
  } else if (cache.network) {
    findings.push_back(
        make_finding("jit-cache-network", subject, "the JIT cache is on a network file system", {where}));
  }
  for (Finding& finding : findings) {
    finding.severity = matters ? Severity::warning : Severity::info;
  }
  return findings;
}

Findings image_cache_findings(const Report& report, const ContainerImage& image) {
  const std::uint64_t needed = needed_cache_bytes(report, image.path + "!");
  const JitCache cache{.path = image.cache_path,
                       .disabled = is_switched_on(image.environment, "CUDA_CACHE_DISABLE"),
                       .max_bytes = cache_limit(image.environment),
                       .unwritable = image.cache_unwritable};
  Findings findings = broken_cache_findings(cache, image.path, needed);
  if (findings.empty() && needed != 0 && !image.has_cache && !image.environment.contains("CUDA_CACHE_PATH")) {
    findings.push_back(
        make_finding("jit-cache-ephemeral", image.path, "every new container of this image compiles again",
                     {fmt::format("The image has no cache at {}, and does not set CUDA_CACHE_PATH.",
                                  image.cache_path.value_or(""))}));
  }
  for (Finding& finding : findings) {
    finding.severity = needed != 0 ? Severity::warning : Severity::info;
  }
  return findings;
}

}  // namespace

Findings cache_findings(const Report& report) {
  Findings findings =
      report.cache && !report.gpus.empty() ? own_cache_findings(report, *report.cache) : Findings();
  if (report.scan) {
    for (const ContainerImage& image : report.scan->images) {
      const Findings more = image_cache_findings(report, image);
      findings.insert(findings.end(), more.begin(), more.end());
    }
  }
  return findings;
}

}  // namespace gpuprobe

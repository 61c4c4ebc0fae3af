// Why a framework's cache did not help, and which setting makes it.
#include "gpuprobe/diagnose/run_rules.hpp"
#include "gpuprobe/report/thresholds.hpp"

namespace gpuprobe::diagnose {
namespace {

/// Null for a directory that a compiler wrote to.
const cuda::CacheInfo* info_of(const FrameworkCache& cache) {
  const auto id = cache.id ? cache.id->known() : std::nullopt;
  return id ? &cuda::cache_info(*id) : nullptr;
}

std::string cache_title(const FrameworkCache& cache) {
  if (cache.id == cuda::CacheId::driver) {
    return "the CUDA driver's cache";
  }
  return cache.id ? fmt::format("the {} cache", cache.name) : "the kernel cache that a compiler wrote to";
}

std::string cache_state_text(const FrameworkCache& cache) {
  if (cache.outcome == CacheOutcome::off) {
    return "is off";
  }
  if (cache.outcome == CacheOutcome::hit) {
    return "hit";
  }
  if (cache.outcome == CacheOutcome::partial) {
    return "missed in part";
  }
  return cache.old_entries == 0 && cache.directory ? "was empty" : "missed";
}

Strings cache_evidence(const FrameworkCache& cache, const Run& run) {
  Strings evidence;
  if (cache.directory && cache.emptied) {
    evidence.push_back(fmt::format("{} gave it an empty one, which gained {}. Without that it is {}.",
                                   emptying_option(run), counted(cache.new_entries, "entry"),
                                   *cache.directory));
  } else if (cache.directory) {
    evidence.push_back(fmt::format("{} had {} and gained {}.", *cache.directory,
                                   counted(cache.old_entries, "entry"), cache.new_entries));
  }
  if (cache.id == cuda::CacheId::driver) {
    evidence.push_back(
        fmt::format("It keeps what NVRTC compiles, which took {}.", format_duration(cache.time)));
  } else if (cache.id == cuda::CacheId::vllm) {
    evidence.push_back(
        fmt::format("It keeps the results of the model registry and torch.compile, which took {}.",
                    format_duration(cache.time)));
  } else {
    evidence.push_back(fmt::format("Its compilers took {}.", format_duration(cache.time)));
  }
  if (!cache.holds.empty()) {
    evidence.push_back(fmt::format("{} moves the {} of {} into it.", cache.name,
                                   cache.holds.size() == 1 ? "cache" : "caches", listing(cache.holds, 6)));
  }
  return evidence;
}

/// The server that moved this cache into its own as it compiled, and will not once its own cache hits.
const FrameworkCache* server_that_moves_late(const FrameworkCache& cache, const Profile& profile) {
  return first_where(profile.caches, [&](const FrameworkCache& outer) {
    const auto is_late = [&](const cuda::NestedCache& nested) {
      return cache.id == nested.id && nested.nesting == cuda::Nesting::late;
    };
    return outer.id == cuda::CacheId::vllm && outer.outcome != CacheOutcome::hit && !cache.placed &&
           any_where(info_of(outer)->holds, is_late);
  });
}

void advise_local_disk(const FrameworkCache& cache, Finding& finding) {
  finding.severity = Severity::warning;
  finding.summary = cache_title(cache) + " is on a network file system";
  finding.evidence.push_back(fmt::format(
      "That is {}. Look-ups are slow there, and ranks that write the same entry can fail to see it.",
      storage_text(cache.storage.value())));
  finding.remedy = "Move it to a local disk, through the library's own setting or a link.";
  if (const cuda::CacheInfo* info = info_of(cache)) {
    finding.remedy = "Move it to a local disk, such as /cache here.";
    if (cache.placed) {
      finding.commands.insert(finding.commands.begin(), "export " + cuda::volume_setting(*info));
    }
  }
}

void advise_code_switch(const FrameworkCache& cache, const cuda::CacheInfo& info, Finding& finding) {
  finding.evidence.push_back(
      fmt::format("{} keeps only the functions whose decorator has {}. {} only moves the cache.", info.name,
                  info.switch_in_code, info.variable));
  if (cache.outcome == CacheOutcome::off || cache.placed) {
    finding.remedy =
        fmt::format("Add {} to the decorator of each function that is compiled.", info.switch_in_code);
    finding.commands.clear();
    return;
  }
  finding.remedy = fmt::format(
      "Give each function {}. The results are kept in __pycache__; for a new container, keep them on a "
      "volume at /cache:",
      info.switch_in_code);
}

/// Its variable is set, so the advice is about the directory that it names.
void advise_on_placed(const FrameworkCache& cache, const cuda::CacheInfo& info, Finding& finding) {
  const std::string directory = cache.directory.value_or("");
  if (!cache.writable) {
    finding.remedy = fmt::format("{} is set. Make {} writable for this user.", info.variable, directory);
  } else if (cache.ephemeral) {
    finding.remedy = fmt::format("{} is set. Mount a volume at {}.", info.variable, directory);
  } else {
    finding.remedy =
        fmt::format("{} is set, and the next start that has {} finds the results.", info.variable, directory);
  }
  if (!finding.commands.empty()) {
    finding.remedy += " To keep all results, also set:";
  }
}

void advise_lasting_place(const FrameworkCache& cache, const Profile& profile, Finding& finding) {
  const FrameworkCache* server = server_that_moves_late(cache, profile);
  if (server != nullptr) {
    finding.evidence.push_back(fmt::format(
        "{} moves it into its own cache only in a start that compiles, so the next start misses again.",
        server->name));
  }
  if (!cache.writable) {
    finding.summary += ", and cannot be written";
  } else if (cache.ephemeral) {
    finding.summary += ", and is deleted with the container";
    finding.remedy = "Mount a volume at /cache, and set:";
  } else if (cache.outcome == CacheOutcome::off || server != nullptr) {
    finding.remedy = "Give it a directory that lasts, such as a volume at /cache:";
  } else if (cache.new_entries != 0) {
    finding.severity = Severity::info;
    finding.remedy =
        "The next start on this machine finds it. For a new container or node, keep it on a volume at "
        "/cache:";
  }
  const cuda::CacheInfo* info = info_of(cache);
  if (info == nullptr) {
    finding.remedy = finding_info(Code::framework_cache).remedy;
    return;
  }
  if (cache.outcome == CacheOutcome::off) {
    finding.evidence.emplace_back("No variable names a directory for it, so every start compiles again.");
  }
  if (info->shared_by_nodes) {
    finding.evidence.emplace_back(
        "Only process 0 writes it, so all nodes of a job must share its directory.");
  }
  if (cache.placed) {
    advise_on_placed(cache, *info, finding);
  }
}

/// A lasting place does not help a start that looks under another key.
void advise_on_key(const FrameworkCache& cache, const cuda::CacheInfo& info, Finding& finding) {
  if (info.key.empty() || cache.outcome != CacheOutcome::miss || cache.old_entries == 0 ||
      cache.new_entries == 0) {
    return;
  }
  finding.evidence.push_back(fmt::format("No old entry has this start's key, which includes {}.", info.key));
  finding.remedy = "Keep those the same as in the start that fills the cache. " + finding.remedy;
}

std::optional<Finding> cache_finding(const FrameworkCache& cache, const Run& run) {
  const cuda::CacheInfo* info = info_of(cache);
  // The place of the driver's cache has findings of its own.
  const bool belongs_elsewhere = cache.storage && cache.storage->remote &&
                                 cache.id != cuda::CacheId::driver &&
                                 (info == nullptr || !info->shared_by_nodes);
  if (!belongs_elsewhere &&
      (cache.outcome == CacheOutcome::hit || cache.time < thresholds::notable_compilation)) {
    return std::nullopt;
  }
  Finding finding = costly_finding(Code::framework_cache, cache.directory.value_or(cache.name),
                                   fmt::format("{} {}", cache_title(cache), cache_state_text(cache)),
                                   cache_evidence(cache, run), cache.time, thresholds::long_compilation);
  for (const auto& setting : cache.settings) {
    finding.commands.push_back("export " + setting);
  }
  if (belongs_elsewhere) {
    advise_local_disk(cache, finding);
  } else if (info != nullptr && !info->switch_in_code.empty() &&
             (cache.outcome == CacheOutcome::off || !cache.directory)) {
    advise_code_switch(cache, *info, finding);
  } else {
    advise_lasting_place(cache, run.starts.front().profile.value(), finding);
  }
  if (info != nullptr) {
    advise_on_key(cache, *info, finding);
  }
  return finding;
}

/// A launch script or the program overwrote the variable that --cold had set.
std::optional<Finding> not_cold_finding(const FrameworkCache& cache, const Run& run) {
  const cuda::CacheInfo* info = info_of(cache);
  if (!run.cold || run.what_if || info == nullptr || !cache.placed || cache.emptied ||
      cache.old_entries == 0) {
    return std::nullopt;
  }
  Finding finding =
      make_finding(Code::framework_cache, cache.directory.value(),
                   fmt::format("--cold could not empty {}, so this may be no cold start", cache_title(cache)),
                   {fmt::format("The command itself set {} to {}, which had {}.", info->variable,
                                *cache.directory, counted(cache.old_entries, "entry"))});
  finding.severity = Severity::warning;
  finding.remedy =
      fmt::format("Have the command set {} only if it is not set, or empty that directory.", info->variable);
  return finding;
}

}  // namespace

const char* emptying_option(const Run& run) { return run.what_if ? "--what-if" : "--cold"; }

Findings framework_cache_findings(const Run& run) {
  Findings findings;
  for (const FrameworkCache& cache : run.starts.front().profile.value().caches) {
    for (const auto rule : {cache_finding, not_cold_finding}) {
      if (auto finding = rule(cache, run)) {
        findings.push_back(std::move(*finding));
      }
    }
  }
  return findings;
}

}  // namespace gpuprobe::diagnose

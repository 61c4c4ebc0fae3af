#include "gpuprobe/analyse/causes.hpp"

#include <set>

#include "gpuprobe/analyse/tally.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::analyse {
namespace {

constexpr std::size_t most_rows = 50;

CacheOutcome outcome_of(const CacheState& state, Millis afresh, Millis reading) {
  constexpr Millis notable(100);
  if (!state.directory) {
    return reading > Millis{} ? CacheOutcome::hit : CacheOutcome::off;
  }
  const bool missed = state.new_entries != 0 || afresh >= notable;
  if (!missed) {
    return state.old_entries != 0 || reading > Millis{} ? CacheOutcome::hit : CacheOutcome::miss;
  }
  // Old entries may be another program's, so only reading one shows a hit beside a miss.
  return reading > Millis{} && state.old_entries != 0 ? CacheOutcome::partial : CacheOutcome::miss;
}

FrameworkCache describe_cache(const Recording& recording, const CacheState& state) {
  FrameworkCache cache{.name = state.name,
                       .directory = state.usual_directory,
                       .old_entries = state.old_entries,
                       .new_entries = state.new_entries,
                       .writable = state.writable};
  if (cache.directory) {
    const MountFacts* mount = recording.mount_of(*cache.directory);
    cache.ephemeral = mount != nullptr && mount->ephemeral;
    cache.storage = storage_of(recording, *cache.directory);
  }
  return cache;
}

Strings settings_for(const cuda::CacheInfo& cache) {
  Strings settings{fmt::format("{}=/cache/{}", cache.variable, cuda::folder_name(cache.name))};
  settings.insert(settings.end(), cache.settings.begin(), cache.settings.end());
  return settings;
}

}  // namespace

std::string name_of_cause(const Attribution& attribution) {
  return attribution.function ? function_label(*attribution.function) : attribution.name;
}

void CauseTally::add_wait(const LongWait& wait, Millis time) {
  const bool by_mount = wait.kind == WaitedFor::file && wait.storage;
  WaitTally& tally = waits_[{wait.kind, by_mount ? wait.storage->mount : wait.object}];
  LongWait& known = tally.waits.try_emplace({wait.object, wait.site}, wait).first->second;
  known.time += time;
  if (known.polled_path.empty()) {
    known.polled_path = wait.polled_path;
  }
  if (known.holder.empty()) {
    known.holder = wait.holder;
  }
  tally.in_page_faults += wait.page_faults ? time : Millis{};
  tally.in_gpu_copies += wait.in_gpu_copy ? time : Millis{};
}

void CauseTally::add(const Attribution& attribution, Millis time) {
  if (const auto& function = attribution.function) {
    const int line = function->function == "<module>" ? function->line.value_or(0) : 0;
    FunctionTally& tally = functions_
                               .try_emplace({function->file, function->function, function->callee, line},
                                            FunctionTally{*function})
                               .first->second;
    tally.function.time += time;
    tally.by_line[function->line] += time;
    tally.by_innermost[function->innermost] += time;
  } else {
    const std::string group =
        attribution.family.empty() ? std::string(cause_label(attribution.kind)) : attribution.family;
    Details& details = causes_[{attribution.kind, group, attribution.name}];
    details.time += time;
    details.by_detail[attribution.detail] += time;
  }
  if (attribution.wait) {
    add_wait(*attribution.wait, time);
  }
  if (attribution.file != nullptr) {
    auto& [all, blocked] = file_times_[attribution.file->path];
    all += time;
    blocked += attribution.wait ? time : Millis{};
  }
  if (attribution.compiler != nullptr && attribution.compiler->cache) {
    CacheTally& cache = caches_[*attribution.compiler->cache];
    cache.time += time;
    cache.afresh +=
        attribution.compiler->activity == cuda::FrameMeaning::Activity::compiling_afresh ? time : Millis{};
    cache.reading +=
        attribution.compiler->activity == cuda::FrameMeaning::Activity::reading_cache ? time : Millis{};
  } else if (attribution.kind == CauseKind::compile && attribution.compiler == nullptr) {
    in_compiler_processes_ += time;
  }
}

std::vector<SlowFunction> CauseTally::functions() const {
  std::vector<SlowFunction> functions;
  for (const auto& [key, tally] : functions_) {
    SlowFunction& function = functions.emplace_back(tally.function);
    function.line = costliest(tally.by_line);
    function.innermost = costliest(tally.by_innermost);
  }
  keep_costliest(functions, &SlowFunction::time, SIZE_MAX);
  return functions;
}

std::vector<LongWait> CauseTally::waits() const {
  constexpr Millis shortest(50);
  std::vector<LongWait> found;
  for (const auto& [key, tally] : waits_) {
    std::vector<LongWait> parts;
    std::set<std::string> objects;
    Millis time{};
    for (const auto& [place, wait] : tally.waits) {
      parts.push_back(wait);
      objects.insert(wait.object);
      time += wait.time;
    }
    keep_costliest(parts, &LongWait::time, 1);
    parts.front().time = time;
    parts.front().page_faults = tally.in_page_faults > time / 2;
    parts.front().in_gpu_copy = tally.in_gpu_copies > time / 2;
    parts.front().files = key.first == WaitedFor::file ? objects.size() : 0;
    if (time >= shortest) {
      found.push_back(parts.front());
    }
  }
  keep_costliest(found, &LongWait::time, most_rows);
  return found;
}

std::vector<FrameworkCache> CauseTally::caches(const Recording& recording) const {
  std::vector<FrameworkCache> found;
  for (const CacheState& state : recording.caches) {
    const cuda::CacheInfo* info = first_where(
        cuda::framework_caches(), [&](const cuda::CacheInfo& one) { return one.name == state.name; });
    CacheTally tally{.time = info == nullptr ? in_compiler_processes_ : Millis{}};
    if (info != nullptr && caches_.contains(info->id)) {
      tally = caches_.at(info->id);
    }
    // A framework that was only imported has no use for its cache. A hit can be too brief for any sample.
    const bool compiled = any_where(causes_, [&](const auto& cause) {
      const auto& [kind, group, name] = cause.first;
      return kind == CauseKind::compile && group == state.name;
    });
    if (tally.time == Millis{} && state.new_entries == 0 && !(compiled && state.old_entries != 0)) {
      continue;
    }
    FrameworkCache& cache = found.emplace_back(describe_cache(recording, state));
    cache.outcome = outcome_of(state, tally.afresh, tally.reading);
    cache.time = tally.time;
    if (info != nullptr) {
      cache.settings = settings_for(*info);
    }
  }
  keep_costliest(found, &FrameworkCache::time, most_rows);
  return found;
}

void CauseTally::fill(const Recording& recording, const DataFiles& files, Profile& profile) const {
  for (const auto& [key, details] : causes_) {
    const auto& [kind, group, name] = key;
    profile.causes.push_back({kind, group, name, costliest(details.by_detail), details.time});
  }
  profile.functions = functions();
  for (const SlowFunction& function : profile.functions) {
    profile.causes.push_back({CauseKind::function, std::string(cause_label(CauseKind::function)),
                              function_label(function), function.innermost, function.time});
  }
  keep_costliest(profile.functions, &SlowFunction::time, most_rows);
  keep_costliest(profile.causes, &Cause::time, SIZE_MAX);
  // The rest of each group becomes one cause without a name, so that the causes still add up.
  std::map<std::string, std::size_t> listed;
  std::map<std::string, Cause> rests;
  std::erase_if(profile.causes, [&](const Cause& cause) {
    if (++listed[cause.group] <= most_rows) {
      return false;
    }
    rests.try_emplace(cause.group, Cause{cause.kind, cause.group}).first->second.time += cause.time;
    return true;
  });
  for (const auto& [group, rest] : rests) {
    profile.causes.push_back(rest);
  }
  profile.waits = waits();
  profile.caches = caches(recording);
  for (const auto& [path, known] : files.all()) {
    DataFile& file = profile.data_files.emplace_back(known);
    if (file_times_.contains(path)) {
      std::tie(file.time, file.blocked) = file_times_.at(path);
    }
    // A network file system does not count what it fetches as read from a disk.
    file.page_cache = file.page_cache && 2 * file.blocked <= file.time;
  }
  constexpr std::size_t most_files = 500;
  keep_costliest(profile.data_files, &DataFile::time, most_files);
}

}  // namespace gpuprobe::analyse

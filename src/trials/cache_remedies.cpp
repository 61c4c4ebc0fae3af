#include "gpuprobe/trials/cache_remedies.hpp"

#include "gpuprobe/cuda/variables.hpp"
#include "gpuprobe/host/host.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::trials {
namespace {

using cuda::CacheId;

Millis compiler_time(const report::Start& start, const CacheSet& caches) {
  Millis time = caches.contains(CacheId::driver)
                    ? time_of_kind(start.profile.value(), report::CauseKind::ptx_jit)
                    : Millis{};
  for (const CacheId id : caches) {
    const report::FrameworkCache* cache = cache_in(start, id);
    time += cache != nullptr ? cache->time : Millis{};
  }
  return time;
}

/// The compiling that no known cache is charged with.
Millis unassigned_compiler_time(const report::Start& start) {
  const report::Profile& profile = start.profile.value();
  Millis time = time_of_kind(profile, report::CauseKind::compile);
  for (const report::FrameworkCache& cache : profile.caches) {
    time -= cache.id ? cache.time : Millis{};
  }
  return std::max(time, Millis{});
}

class CachePicker {
 public:
  explicit CachePicker(const Baseline& baseline) : baseline_(baseline), use_(baseline.caches) {}

  std::vector<Remedy> pick() {
    CacheSet moved;
    for (const CacheId id : use_.imported) {
      moved.merge(caches_moved_into(cuda::cache_info(id), baseline_.environment));
    }
    std::vector<Remedy> remedies;
    for (const cuda::CacheInfo& cache : cuda::framework_caches()) {
      if (moved.contains(cache.id)) {
        continue;
      }
      Remedy& remedy = remedies.emplace_back(remedy_for(cache));
      if (cache.id == CacheId::inductor && joins_triton(remedy)) {
        moved.insert(CacheId::triton);
      }
    }
    for (const report::FrameworkCache& cache : baseline_.start.profile.value().caches) {
      if (!cache.id) {
        remedies.push_back({.label = "a library's own cache",
                            .time_of_cause = [time = cache.time](const report::Start&) { return time; },
                            .skipped = "no known variable moves it"});
      }
    }
    return remedies;
  }

 private:
  [[nodiscard]] bool is_in_play(CacheId id) const {
    return use_.filled.contains(id) || cache_in(baseline_.start, id) != nullptr;
  }

  /// Inductor's kernels are compiled by Triton, so the two caches are of use only together.
  bool joins_triton(Remedy& inductor) const {
    const Remedy triton = remedy_for(cuda::cache_info(CacheId::triton));
    if (!is_in_play(CacheId::inductor) || !is_in_play(CacheId::triton) || inductor.skipped ||
        triton.skipped) {
      return false;
    }
    inductor = combine({inductor, triton});
    inductor.kind = report::StartRemedy::cache;
    inductor.label = "Inductor and Triton caches";
    inductor.time_of_cause = [](const report::Start& start) {
      return compiler_time(start, {CacheId::inductor, CacheId::triton});
    };
    return true;
  }

  [[nodiscard]] EnvironmentChanges driver_settings() const {
    EnvironmentChanges settings;
    if (cuda::is_switched_on(baseline_.environment, "CUDA_CACHE_DISABLE")) {
      settings["CUDA_CACHE_DISABLE"] = "0";
    }
    // A cache that is too small keeps nothing, or has dropped entries.
    const std::uint64_t limit = cuda::cache_limit(baseline_.environment, host::is_tegra_board());
    if (limit < cuda::largest_cache_bytes &&
        (limit < cuda::embedded_cache_bytes || use_.driver_bytes > limit / 2)) {
      settings["CUDA_CACHE_MAXSIZE"] = std::to_string(cuda::largest_cache_bytes);
    }
    return settings;
  }

  /// Those that plain `run` prints beside the cache's own variable.
  [[nodiscard]] EnvironmentChanges missing_settings(CacheId id) const {
    EnvironmentChanges missing = id == CacheId::driver ? driver_settings() : EnvironmentChanges();
    const report::FrameworkCache* cache = cache_in(baseline_.start, id);
    if (cache == nullptr || cache->outcome == report::CacheOutcome::hit) {
      return missing;
    }
    for (const std::string& setting : cache->settings) {
      const std::size_t equals = setting.find('=');
      if (!setting.substr(equals + 1).starts_with('/')) {
        missing[setting.substr(0, equals)] = setting.substr(equals + 1);
      }
    }
    return missing;
  }

  [[nodiscard]] std::optional<std::string> why_not(const cuda::CacheInfo& cache, const CacheSet& members,
                                                   bool changes_what_is_kept) const {
    const report::FrameworkCache* state = cache_in(baseline_.start, cache.id);
    const bool is_off = state != nullptr && state->outcome == report::CacheOutcome::off;
    const bool is_unwritten =
        std::includes(use_.unwritten.begin(), use_.unwritten.end(), members.begin(), members.end());
    if (use_.placed.contains(cache.id)) {
      return fmt::format("the command sets {} itself", cache.variable);
    }
    if (!cache.switch_in_code.empty() && (is_off || is_unwritten)) {
      return fmt::format("only {} in the code switches it on", cache.switch_in_code);
    }
    if (changes_what_is_kept) {
      return std::nullopt;
    }
    if (use_.lasting.contains(cache.id)) {
      return "it outlives the container already";
    }
    return is_unwritten ? std::optional(fmt::format("nothing was written where {} points", cache.variable))
                        : std::nullopt;
  }

  [[nodiscard]] Remedy remedy_for(const cuda::CacheInfo& cache) const {
    CacheSet members =
        use_.imported.contains(cache.id) ? caches_moved_into(cache, baseline_.environment) : CacheSet();
    // What the baseline wrote to their own folders is not in this one.
    const bool moves_others = any_where(members, [&](CacheId id) { return is_in_play(id); });
    members.insert(cache.id);
    Remedy remedy{
        .label = cache.id == CacheId::driver ? "driver's JIT cache" : fmt::format("{} cache", cache.name),
        .time_of_cause = [members](const report::Start& start) { return compiler_time(start, members); },
        .folders = {kept_folder(cache, use_)}};
    if (compiler_time(baseline_.start, members) == Millis{} && use_.filled.contains(cache.id)) {
      remedy.time_of_cause = unassigned_compiler_time;
    }
    for (const CacheId id : members) {
      remedy.settings.merge(missing_settings(id));
    }
    remedy.needs_filling = moves_others || !remedy.settings.empty() || !use_.filled.contains(cache.id);
    remedy.skipped = why_not(cache, members, !remedy.settings.empty());
    return remedy;
  }

  const Baseline& baseline_;
  const CacheUse& use_;
};

}  // namespace

CacheSet caches_moved_into(const cuda::CacheInfo& holder, const Environment& environment) {
  CacheSet moved;
  for (const cuda::NestedCache& nested : holder.holds) {
    if (nested.nesting == cuda::Nesting::unless_set &&
        !environment.contains(std::string(cuda::cache_info(nested.id).variable))) {
      moved.insert(nested.id);
    }
  }
  return moved;
}

const report::FrameworkCache* cache_in(const report::Start& start, CacheId id) {
  return first_where(start.profile.value().caches,
                     [&](const report::FrameworkCache& one) { return one.id == id; });
}

KeptFolder kept_folder(const cuda::CacheInfo& cache, const CacheUse& use) {
  return {std::string(cache.variable), cuda::folder_name(cache.name), use.lasting.contains(cache.id),
          cache.key};
}

std::vector<Remedy> cache_remedies(const Baseline& baseline) { return CachePicker(baseline).pick(); }

}  // namespace gpuprobe::trials

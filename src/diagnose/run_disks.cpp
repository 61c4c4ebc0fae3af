// Deaths that followed from a full /dev/shm or disk.
#include <csignal>

#include "gpuprobe/cuda/caches.hpp"
#include "gpuprobe/diagnose/limit_rules.hpp"
#include "gpuprobe/report/thresholds.hpp"
#include "gpuprobe/util/paths.hpp"
#include "gpuprobe/util/process.hpp"

namespace gpuprobe::diagnose {
namespace {

constexpr std::string_view shm_mount = "/dev/shm";

bool was_full_at(const Shortage& shortage, Millis time) {
  return shortage.resource == Resource::space && !shortage.pid &&
         shortage.at >= time - thresholds::time_to_report_shortage;
}

bool got_bus_error(const StartFailure& failure) {
  return failure.signal == SIGBUS || failure.exit_status == status_of_signal(SIGBUS) ||
         failure.shows(ErrorSign::bus_error);
}

/// For an error that says only that some file system is full: the one that it names, or else the only one.
const Shortage* full_mount_meant(const StartFailure& failure, const std::vector<Shortage>& shortages) {
  std::vector<const Shortage*> full;
  for (const Shortage& shortage : shortages) {
    if (was_full_at(shortage, failure.at)) {
      full.push_back(&shortage);
    }
  }
  std::sort(full.begin(), full.end(),
            [](const Shortage* a, const Shortage* b) { return a->mount.size() > b->mount.size(); });
  const std::string text =
      failure.error ? failure.error->message + "\n" + join(failure.error->lines, "\n") : "";
  for (const Shortage* shortage : full) {
    if (contains(text, shortage->mount + "/")) {
      return shortage;
    }
  }
  return full.size() == 1 ? full.front() : nullptr;
}

const Shortage* fatal_lack_of_space(const StartFailure& failure, const std::vector<Shortage>& shortages) {
  const bool says_so = failure.is_about(ErrorTopic::no_space);
  const Shortage* refusal = first_where(shortages, [&](const Shortage& one) {
    if (one.resource != Resource::space || !one.pid) {
      return false;
    }
    // A worker can hand its error to its parent.
    const bool is_reported =
        says_so && one.at <= failure.at && one.at >= failure.at - thresholds::time_to_report_shortage;
    return is_reported || died_of(failure, one, {ErrorSign::space});
  });
  if (refusal != nullptr) {
    return refusal;
  }
  if (got_bus_error(failure)) {
    const Shortage* sparse =
        first_where(shortages, [](const Shortage& one) { return one.resource == Resource::sparse_file; });
    return sparse != nullptr ? sparse : first_where(shortages, [&](const Shortage& one) {
      return one.mount == shm_mount && was_full_at(one, failure.at);
    });
  }
  return says_so ? full_mount_meant(failure, shortages) : nullptr;
}

std::string space_evidence(const Shortage& shortage) {
  const std::string available = format_bytes(shortage.available);
  if (shortage.resource == Resource::sparse_file) {
    return fmt::format(
        "Files there were sized to {} in all, with {} free. Touching a mapped page that does not fit gives "
        "SIGBUS.",
        format_bytes(shortage.asked), available);
  }
  if (shortage.pid) {
    return fmt::format("Process {} was refused {} for {} (ENOSPC), with {} free.", *shortage.pid,
                       format_bytes(shortage.asked), shortage.path, available);
  }
  const bool lacks_inodes = shortage.available > shortage.limit / 50;
  return fmt::format("It had {} free{} at {}.", available, lacks_inodes ? ", but no inodes," : "",
                     format_duration(shortage.at));
}

/// Where the command had a cache, if that is on the full file system and may be what was written.
std::optional<std::string> full_cache_directory(const cuda::CacheInfo& cache, const Shortage& shortage,
                                                const Report& report, const Profile& profile) {
  const FrameworkCache* used =
      first_where(profile.caches, [&](const FrameworkCache& one) { return one.id == cache.id; });
  auto directory =
      used != nullptr ? used->directory : get_variable(report.environment, std::string(cache.variable));
  if (!directory) {
    return std::nullopt;
  }
  if (!shortage.path.empty()) {
    return lies_in(shortage.path, *directory) ? directory : std::nullopt;
  }
  const bool is_there = used != nullptr && used->storage
                            ? used->storage->mount == shortage.mount
                            : shortage.mount != "/" && lies_in(*directory, shortage.mount);
  return is_there ? directory : std::nullopt;
}

void advise_other_disk(const Shortage& shortage, const Report& report, const Profile& profile,
                       Finding& finding) {
  for (const cuda::CacheInfo& cache : cuda::framework_caches()) {
    if (const auto directory = full_cache_directory(cache, shortage, report, profile)) {
      finding.evidence.push_back(fmt::format("The {} cache is there, in {}.", cache.name, *directory));
      finding.remedy = "Free space there, or move the cache to a larger file system:";
      finding.commands.push_back(fmt::format("export {}=DIRECTORY", cache.variable));
    }
  }
}

}  // namespace

std::optional<DeathCause> full_disk_behind_death(const Report& report, const Start& start) {
  const StartFailure& failure = start.failure.value();
  const Shortage* shortage = fatal_lack_of_space(failure, start.limits.shortages);
  if (shortage == nullptr) {
    return std::nullopt;
  }
  const bool is_shm = shortage->mount == shm_mount;
  const std::string summary =
      fmt::format("{}{} ({}) filled up", is_shm ? "" : "the file system at ",
                  shortage->mount.empty() ? shortage->path : shortage->mount, format_bytes(shortage->limit));
  Finding finding = make_finding(is_shm ? Code::shm_full : Code::disk_full, shortage->mount, summary,
                                 {space_evidence(*shortage)});
  if (is_shm) {
    finding.evidence.emplace_back(
        "The space may be free again now, since shared memory is freed when its users exit.");
    advise_shm(start.limits.platform, std::max(1 * GiB, 2 * std::max(shortage->limit, shortage->asked)),
               finding);
  } else {
    advise_other_disk(*shortage, report, start.profile.value(), finding);
  }
  return DeathCause{std::move(finding),
                    fmt::format("{}, and {} {}", summary, failure.name,
                                failure.signal == SIGBUS ? "crashed with SIGBUS" : "failed")};
}

}  // namespace gpuprobe::diagnose

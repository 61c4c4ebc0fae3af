#include "gpuprobe/record/limit_watcher.hpp"

#include <sys/statvfs.h>
#include <unistd.h>

#include "gpuprobe/host/host.hpp"
#include "gpuprobe/host/mounts.hpp"
#include "gpuprobe/record/procfs.hpp"
#include "gpuprobe/report/thresholds.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::record {
namespace {

using report::Platform;

Strings local_mount_points() {
  constexpr std::size_t most_mounts = 128;
  static const Strings types = split("tmpfs ext2 ext3 ext4 xfs btrfs zfs f2fs", " ");
  const host::MountTable table;
  Strings points;
  for (const host::Mount& mount : table.all()) {
    const bool is_local = includes(types, mount.type) || (mount.point == "/" && mount.type == "overlay");
    if (is_local && !starts_with_any(mount.point, {"/proc/", "/sys/"}) && points.size() < most_mounts &&
        table.under(mount.point).type == mount.type && !includes(points, mount.point)) {
      points.push_back(mount.point);
    }
  }
  return points;
}

Platform platform_of_cgroups(const std::string& cgroups, Platform otherwise) {
  for (const auto& [marker, platform] :
       {std::pair{"kubepods", Platform::kubernetes}, std::pair{"/libpod-", Platform::podman},
        std::pair{"/docker/", Platform::docker}, std::pair{"/docker-", Platform::docker},
        std::pair{"/slurm", Platform::slurm}}) {
    if (contains(cgroups, marker)) {
      return platform;
    }
  }
  return otherwise;
}

Platform own_platform() {
  const auto container = value_named<Platform>(host::container_runtime().value_or(""));
  return container.value_or(get_variable("SLURM_JOB_ID") ? Platform::slurm : Platform::host);
}

report::MemoryUser memory_user(const Process& process) {
  // In pages: the size, the resident part, and what files and shared memory have of that.
  const Strings columns = split(read_proc(process.pid, "statm").value_or(""), " ");
  const auto pages = [&](std::size_t at) {
    return at < columns.size() ? parse_integer<std::uint64_t>(columns[at]).value_or(0) : 0;
  };
  return {.pid = process.pid,
          .program = process.executions.empty() ? "" : base_name(process.executions.back().program),
          .bytes = (pages(1) - std::min(pages(1), pages(2))) * static_cast<std::uint64_t>(::getpagesize())};
}

}  // namespace

LimitWatcher::LimitWatcher(Recording& recording) : recording_(recording), mounts_(local_mount_points()) {
  recording.resources.platform = own_platform();
  if (!recording.attached) {
    cgroups_.add(host::own_cgroups());
  }
}

void LimitWatcher::look_at_space(const std::string& root, const std::string& mount, Millis now) {
  struct statvfs space {};
  if (::statvfs((root + mount).c_str(), &space) != 0 || (space.f_flag & ST_RDONLY) != 0) {
    return;
  }
  const std::uint64_t size = space.f_blocks * space.f_frsize;
  const std::uint64_t available = space.f_bavail * space.f_frsize;
  const bool lacks_inodes = space.f_files != 0 && space.f_favail == 0;
  if (available >= std::min(size / 50, 16 * MiB) && !lacks_inodes) {
    return;
  }
  std::vector<report::Shortage>& shortages = recording_.resources.shortages;
  std::erase_if(shortages, [&](const report::Shortage& earlier) { return earlier.mount == mount; });
  shortages.push_back({.resource = report::Resource::space,
                       .at = now,
                       .limit = size,
                       .available = available,
                       .mount = mount});
}

void LimitWatcher::look(Millis now, const std::vector<int>& living) {
  constexpr Millis period(50);
  constexpr std::size_t most_users = 256;
  next_look_ = now + period;
  Resources& resources = recording_.resources;
  for (; known_places_ < recording_.places.size(); ++known_places_) {
    cgroups_.add(recording_.places[known_places_].cgroups);
    resources.platform = platform_of_cgroups(recording_.places[known_places_].cgroups, resources.platform);
  }
  for (const std::string& mount : mounts_) {
    look_at_space("", mount, now);
  }
  std::vector<report::MemoryUser> users;
  std::set<int> places;
  for (const int position : living) {
    const Process& process = recording_.processes[static_cast<std::size_t>(position)];
    users.push_back(memory_user(process));
    if (places.insert(process.place).second) {
      look_at_space(fmt::format("/proc/{}/root", process.pid), "/dev/shm", now);
    }
  }
  std::sort(users.begin(), users.end(),
            [](const report::MemoryUser& a, const report::MemoryUser& b) { return a.bytes > b.bytes; });
  users.resize(std::min(users.size(), most_users));
  cgroups_.look(now, std::move(users), resources);
}

std::optional<report::MemoryUse> LimitWatcher::memory_near_limit() const {
  report::MemoryUse use = cgroups_.memory_use();
  const bool is_near =
      use.limit_bytes &&
      use.used_bytes >= report::thresholds::part_of(*use.limit_bytes, report::thresholds::nearly_full);
  return is_near ? std::optional(std::move(use)) : std::nullopt;
}

}  // namespace gpuprobe::record

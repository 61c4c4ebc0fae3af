#pragma once

#include "gpuprobe/util/file.hpp"

namespace gpuprobe::host {

struct Mount {
  std::string point;
  /// Such as ext4 or fuse.sshfs; empty if unknown.
  std::string type;

  [[nodiscard]] bool is_network() const;
  /// Whether a process serves it, as for most object stores.
  [[nodiscard]] bool is_fuse() const { return type.starts_with("fuse"); }
  /// Whether its files go away with the container that this process is in.
  [[nodiscard]] bool is_ephemeral() const;
};

/// The mounted file systems, as one process sees them.
class MountTable {
 public:
  explicit MountTable(const fs::path& list = "/proc/self/mounts");

  /// `path` must be absolute and free of links. No file system is touched, so a hung one does no harm.
  [[nodiscard]] Mount under(const std::string& path) const;

  [[nodiscard]] const std::vector<Mount>& all() const { return mounts_; }

 private:
  std::vector<Mount> mounts_;
};

/// The mount on which `path` lies, or would lie if it were made.
Mount mount_under(const fs::path& path);

}  // namespace gpuprobe::host

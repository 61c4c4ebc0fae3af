#include "gpuprobe/host/shared_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "gpuprobe/host/jit_cache.hpp"
#include "gpuprobe/util/error.hpp"

namespace gpuprobe::host {
namespace {

constexpr mode_t others_pass = S_IXGRP | S_IXOTH;
constexpr mode_t others_read = S_IRGRP | S_IROTH;
constexpr mode_t others_write = S_IWGRP | S_IWOTH;

bool add_permissions(const Fd& file, mode_t bits) {
  struct stat status {};
  if (::fstat(file.get(), &status) != 0) {
    return false;
  }
  if (!S_ISDIR(status.st_mode) && (!S_ISREG(status.st_mode) || status.st_nlink != 1)) {
    errno = EPERM;
    return false;
  }
  return (status.st_mode & bits) == bits || ::fchmod(file.get(), (status.st_mode & 07777U) | bits) == 0;
}

/// Follows no link, so that a cache that others can write cannot be used to open up some other file.
bool open_up(const Fd& cache, const std::string& entry, mode_t bits) {
  const Strings names = split(entry, "/");
  Fd current;
  for (const auto& name : names) {
    current = Fd(::openat((current ? current : cache).get(), name.c_str(),
                          O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!current || !add_permissions(current, &name == &names.back() ? bits : others_pass)) {
      return false;
    }
  }
  return true;
}

}  // namespace

void make_cache_directory(const fs::path& directory, bool shared) {
  fs::path made;
  for (const fs::path& name : fs::absolute(directory)) {
    made /= name;
    if (::mkdir(made.c_str(), S_IRWXU) == 0) {
      ::chmod(made.c_str(), shared ? S_IRWXU | others_pass : S_IRWXU);
    } else if (const int cause = errno; !path_exists(made)) {
      throw Error("cannot make the cache directory {}: {}", made.string(), errno_text(cause));
    }
  }
}

std::optional<std::string> share_cache(const fs::path& directory, bool listable) {
  const auto refusal = [](const fs::path& path) {
    return fmt::format("cannot change the permissions of {}: {}", path.string(), errno_text());
  };
  const Fd cache(::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!cache || !add_permissions(cache, others_pass)) {
    return refusal(directory);
  }
  for (const auto& entry : cache_entries(directory)) {
    if (!open_up(cache, entry.first, others_read) ||
        (listable && !open_up(cache, fs::path(entry.first).parent_path(), others_read))) {
      return refusal(directory / entry.first);
    }
  }
  if (!open_up(cache, "index", others_read | others_write)) {
    return refusal(directory / "index");
  }
  std::error_code ignored;
  for (fs::path above = fs::canonical(directory, ignored); above.has_relative_path();
       above = above.parent_path()) {
    struct stat status {};
    if (::stat(above.c_str(), &status) == 0 && (status.st_mode & S_IXOTH) == 0) {
      return fmt::format("other users cannot enter {}", above.string());
    }
  }
  return std::nullopt;
}

}  // namespace gpuprobe::host

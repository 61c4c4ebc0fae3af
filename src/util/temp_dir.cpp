#include "gpuprobe/util/temp_dir.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>

#include "gpuprobe/util/environment.hpp"
#include "gpuprobe/util/error.hpp"

namespace gpuprobe::inline util {
namespace {

constexpr std::string_view temp_prefix = "gpuprobe-scratch-";

Fd open_directory(const fs::path& path) {
  return Fd(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

/// Hosts can share a temporary directory without sharing locks on it, so each sweeps only its own names.
std::string own_prefix() {
  return fmt::format("{}{}-", temp_prefix,
                     read_system_file("/proc/sys/kernel/random/boot_id").value_or("").substr(0, 8));
}

void remove_abandoned(const fs::path& parent, const std::string& prefix) {
  constexpr std::time_t grace_seconds = 60;  // covers the moment between making a directory and locking it
  for (const auto& name : list_directory(parent)) {
    const Fd directory = name.starts_with(prefix) ? open_directory(parent / name) : Fd();
    struct stat status {};
    if (directory && ::fstat(directory.get(), &status) == 0 && status.st_uid == ::geteuid() &&
        std::time(nullptr) - status.st_mtime > grace_seconds &&
        ::flock(directory.get(), LOCK_EX | LOCK_NB) == 0) {
      std::error_code ignored;
      fs::remove_all(parent / name, ignored);
    }
  }
}

}  // namespace

TempDir::TempDir() {
  const std::string chosen = get_variable("TMPDIR").value_or("");
  const std::string prefix = own_prefix();
  // Containers with a read-only root still have /dev/shm.
  const Strings parents = chosen.empty() ? Strings{"/tmp", "/var/tmp", "/dev/shm"} : Strings{chosen};
  for (const auto& parent : parents) {
    std::string pattern = fs::absolute(parent) / (prefix + "XXXXXX");
    if (::mkdtemp(pattern.data()) != nullptr) {
      path_ = pattern;
      lock_ = open_directory(path_);
      ::flock(lock_.get(), LOCK_SH);
      remove_abandoned(parent, prefix);
      return;
    }
  }
  const std::string cause = errno_text();
  throw Error("cannot make a temporary directory in {}: {}; set TMPDIR to a writable directory",
              listing(parents), cause);
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TempDir::make_subdirectory() {
  fs::path directory = path_ / std::to_string(subdirectories_++);
  if (::mkdir(directory.c_str(), 0700) != 0) {
    throw Error("cannot make the temporary directory {}: {}", directory.string(), errno_text());
  }
  return directory;
}

}  // namespace gpuprobe::inline util

#include "gpuprobe/util/atomic_write.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "gpuprobe/util/error.hpp"

namespace gpuprobe::inline util {
namespace {

[[noreturn]] void cannot_write(const fs::path& path, int number = errno) {
  throw Error("cannot write {}: {}", path.string(), errno_text(number));
}

/// Pipes, devices and names such as /dev/stdout must be written through, not replaced.
bool is_stream(const fs::path& path) {
  std::error_code ignored;
  const auto status = fs::status(path, ignored);
  const std::string& name = path.native();
  return fs::is_other(status) || name == "/dev/stdout" || name == "/dev/stderr" ||
         name.starts_with("/dev/fd/") || name.starts_with("/proc/self/fd/");
}

/// The file that a link ends at, whether or not it exists yet.
fs::path link_destination(const fs::path& path) {
  constexpr int most_links = 40;
  std::error_code problem;
  fs::path current = fs::absolute(path, problem);
  for (int links = 0; fs::is_symlink(current, problem); ++links) {
    if (links == most_links) {
      cannot_write(path, ELOOP);
    }
    current = current.parent_path() / fs::read_symlink(current, problem);
  }
  return current;
}

bool fill(const Fd& file, std::string_view data, const fs::path& replaced) {
  struct stat old {};
  if (file && ::stat(replaced.c_str(), &old) == 0) {
    ::fchmod(file.get(), old.st_mode & 0777U);
  }
  return file && write_all(file.get(), data) && ::fsync(file.get()) == 0;
}

/// An unnamed file gets its name only when whole, so not even SIGKILL leaves a partial one.
bool stage_unnamed(const fs::path& staged, std::string_view data, const fs::path& replaced) {
  const Fd file(::open(staged.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  return fill(file, data, replaced) && ::linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", file.get()).c_str(),
                                                AT_FDCWD, staged.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

}  // namespace

void check_writable(const fs::path& path) {
  if (is_stream(path)) {
    return;
  }
  const fs::path destination = link_destination(path);
  std::error_code ignored;
  if (fs::is_directory(destination, ignored)) {
    cannot_write(path, EISDIR);
  }
  if (::access((destination.parent_path() / ".").c_str(), W_OK) != 0 ||
      (path_exists(destination) && ::access(destination.c_str(), W_OK) != 0)) {
    cannot_write(path);
  }
}

void write_atomically(const fs::path& path, std::string_view data) {
  if (is_stream(path)) {
    const Fd stream(::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    if (!stream || !write_all(stream.get(), data)) {
      cannot_write(path);
    }
    return;
  }
  const fs::path destination = link_destination(path);
  const fs::path staged = destination.parent_path() / fmt::format(".gpuprobe-{:08x}", std::random_device()());
  const bool whole =
      stage_unnamed(staged, data, destination) ||
      fill(Fd(::open(staged.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666)), data, destination);
  if (!whole || ::rename(staged.c_str(), destination.c_str()) != 0) {
    const int cause = errno;
    ::unlink(staged.c_str());
    cannot_write(path, cause);
  }
}

}  // namespace gpuprobe::inline util

#include "gpuprobe/util/file.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "gpuprobe/util/error.hpp"

namespace gpuprobe::inline util {
namespace {

/// After a failed transfer: whether to try again. Inherited descriptors can be non-blocking.
bool worth_retrying(int fd, short direction) {
  if (errno == EAGAIN) {
    pollfd ready{fd, direction, 0};
    ::poll(&ready, 1, -1);
    return true;
  }
  return errno == EINTR;
}

}  // namespace

Fd::~Fd() {
  if (number_ >= 0) {
    const int saved = errno;
    ::close(number_);
    errno = saved;
  }
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw Error("cannot make a pipe: {}", errno_text());
  }
  return {Fd(ends[0]), Fd(ends[1])};
}

Fd make_memory_file(const char* name) {
  // glibc 2.17 has neither the function nor its flag.
  constexpr unsigned close_on_exec = 1;
  return Fd(static_cast<int>(::syscall(SYS_memfd_create, name, close_on_exec)));
}

Fd open_for_reading(const fs::path& path) {
  Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (!file) {
    throw Error("{}", errno_text());
  }
  return file;
}

std::size_t read_some(int fd, char* into, std::size_t size) {
  for (;;) {
    const ssize_t count = ::read(fd, into, size);
    if (count >= 0) {
      return static_cast<std::size_t>(count);
    }
    if (!worth_retrying(fd, POLLIN)) {
      throw Error("{}", errno_text());
    }
  }
}

std::string read_at(int fd, std::uint64_t offset, std::size_t size) {
  std::string data(size, '\0');
  std::size_t done = 0;
  while (done < size) {
    const ssize_t count = ::pread(fd, data.data() + done, size - done, static_cast<off_t>(offset + done));
    if (count == 0) {
      break;
    }
    if (count < 0 && errno != EINTR) {
      throw Error("{}", errno_text());
    }
    done += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  }
  data.resize(done);
  return data;
}

bool write_all(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t count = ::write(fd, data.data(), data.size());
    if (count >= 0) {
      data.remove_prefix(static_cast<std::size_t>(count));
    } else if (!worth_retrying(fd, POLLOUT)) {
      return false;
    }
  }
  return true;
}

std::optional<std::string> read_system_file(const fs::path& path, std::size_t limit) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) {
    return std::nullopt;
  }
  std::string text;
  std::array<char, 4096> block{};
  while (text.size() < limit) {
    const ssize_t count = ::read(file.get(), block.data(), block.size());
    if (count < 0) {
      return std::nullopt;
    }
    if (count == 0) {
      break;
    }
    text.append(block.data(), static_cast<std::size_t>(count));
  }
  return std::string(trim(text));
}

Strings list_directory(const fs::path& path) {
  Strings names;
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(::opendir(path.c_str()), ::closedir);
  while (const dirent* entry = directory ? ::readdir(directory.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") {
      names.emplace_back(name);
    }
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::string tidy_path(const std::string& path) {
  const fs::path tidy = fs::path(path).lexically_normal();
  std::error_code ignored;
  return tidy.native() != path && fs::equivalent(tidy, path, ignored) ? tidy.string() : path;
}

bool path_exists(const fs::path& path) { return ::access(path.c_str(), F_OK) == 0; }

}  // namespace gpuprobe::inline util

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "gpuprobe/util/text.hpp"
#include "gpuprobe/util/units.hpp"

namespace gpuprobe::inline util {

namespace fs = std::filesystem;

/// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int number) : number_(number) {}
  Fd(Fd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Fd();

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};
Pipe make_pipe();
/// A file that lies in no file system. Invalid, with errno set, if none can be made.
Fd make_memory_file(const char* name);

/// Throws Error with the cause alone; the caller knows what to call the file.
Fd open_for_reading(const fs::path& path);
/// Reads what is there, up to `size` bytes; 0 at the end. Throws Error.
std::size_t read_some(int fd, char* into, std::size_t size);
/// Reads `size` bytes at `offset`, or fewer at the end of the file. Throws Error.
std::string read_at(int fd, std::uint64_t offset, std::size_t size);
/// False, with errno set, if not everything could be written.
[[nodiscard]] bool write_all(int fd, std::string_view data);

/// The start of a file from /proc, /sys or /etc, trimmed; nothing if it cannot be read.
std::optional<std::string> read_system_file(const fs::path& path, std::size_t limit = 4 * MiB);
/// The names in a directory, sorted; none if it cannot be read.
Strings list_directory(const fs::path& path);
bool path_exists(const fs::path& path);
/// Without "." and "..", unless links would make that another file.
std::string tidy_path(const std::string& path);

}  // namespace gpuprobe::inline util

#pragma once

#include "gpuprobe/util/file.hpp"
#include "gpuprobe/util/reader.hpp"

namespace gpuprobe::inline util {

/// A pipe or any other descriptor that is read as it comes.
class StreamSource : public Source {
 public:
  explicit StreamSource(int fd) : fd_(fd) {}
  std::size_t read(char* into, std::size_t size) override { return read_some(fd_, into, size); }

 private:
  int fd_;
};

/// A file that a user named, or standard input for "-".
class Input {
 public:
  /// Throws Error with the cause alone, also for a terminal, which would wait for ever.
  explicit Input(const std::string& path);

  Source& source() { return *source_; }
  /// Set for a regular file, which can be read in any order.
  [[nodiscard]] const std::optional<FileRange>& range() const { return range_; }

 private:
  Fd file_;
  std::optional<FileRange> range_;
  std::unique_ptr<Source> source_;
};

/// What to call `path` in messages and reports.
inline std::string input_name(const std::string& path) { return path == "-" ? "stdin" : path; }

}  // namespace gpuprobe::inline util

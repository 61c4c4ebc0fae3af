#pragma once

#include <regex.h>

#include <array>
#include <map>

#include "gpuprobe/util/file.hpp"

namespace gpuprobe::trace {

/// Passes a command's standard output and error on unchanged, and looks for a pattern in their lines. A
/// stream that goes to a terminal comes through a pseudo-terminal, so that the command buffers it as it would
/// anyway.
class OutputWatch {
 public:
  /// `pattern` is a POSIX extended regular expression. Throws Error.
  explicit OutputWatch(const std::string& pattern);
  ~OutputWatch();
  OutputWatch(const OutputWatch&) = delete;
  OutputWatch& operator=(const OutputWatch&) = delete;

  /// For the command's Launch.
  [[nodiscard]] std::map<int, int> descriptors() const;
  /// Passes on what arrives within `patience`, and returns whether anything did.
  bool pump(Millis patience);
  [[nodiscard]] bool matched() const { return matched_; }

 private:
  struct Stream {
    int destination;
    Pipe ends;
    std::string line;
  };
  void take(Stream& stream);

  regex_t pattern_{};
  std::array<Stream, 2> streams_;
  bool matched_ = false;
};

}  // namespace gpuprobe::trace

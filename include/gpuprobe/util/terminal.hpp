#pragma once

#include <mutex>
#include <string>
#include <string_view>

#include "gpuprobe/util/units.hpp"

namespace gpuprobe::inline util {

/// Whether `fd` is a terminal that takes colour, and NO_COLOR does not forbid it.
bool wants_colour(int fd);

/// Writes "gpuprobe: MESSAGE" to stderr as one inert line.
void log_line(std::string_view message);

/// One self-erasing status line on stderr; silent unless that is a terminal. Thread-safe.
class Progress {
 public:
  Progress();
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void show(std::string_view status);
  void clear();

 private:
  bool enabled_;
  std::mutex mutex_;
  std::string shown_;
  Stopwatch since_shown_;
};

/// "[#####-----]" for 0.5.
std::string progress_bar(double share);

}  // namespace gpuprobe::inline util

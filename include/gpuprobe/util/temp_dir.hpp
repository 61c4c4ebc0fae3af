#pragma once

#include "gpuprobe/util/file.hpp"
#include "gpuprobe/util/interrupt.hpp"

namespace gpuprobe::inline util {

/// A private directory that is removed with its owner, also after Ctrl-C. One that SIGKILL left behind is
/// removed when a later one is made.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  [[nodiscard]] const fs::path& path() const { return path_; }
  /// Makes a new empty directory inside this one.
  fs::path make_subdirectory();

 private:
  DeferInterrupts defer_;
  fs::path path_;
  Fd lock_;
  int subdirectories_ = 0;
};

}  // namespace gpuprobe::inline util

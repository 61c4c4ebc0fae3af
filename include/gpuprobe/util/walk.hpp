#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>

#include "gpuprobe/util/text.hpp"

namespace gpuprobe::inline util {

/// A regular file, under every name by which it was reached.
struct WalkedFile {
  Strings paths;
  std::uint64_t size = 0;
  bool named = false;
};

/// A path that could not be listed or examined.
struct WalkFault {
  std::string path;
  std::string reason;
};

/// Collects regular files, each once. It follows links, but not into /proc, /sys or /dev, and not out of a
/// directory that is the root of a system.
class Walk {
 public:
  /// `leave_out` sees each path first. `claim` may take over a directory, which is then not entered.
  Walk(std::function<bool(const std::string&)> leave_out, std::function<bool(const std::string&)> claim)
      : leave_out_(std::move(leave_out)), claim_(std::move(claim)) {}

  void add_file(const std::string& path, bool named);
  void add_directory(const std::string& root);

  std::vector<WalkedFile>& files() { return files_; }
  [[nodiscard]] const std::vector<WalkFault>& faults() const { return faults_; }
  [[nodiscard]] std::uint64_t directories_left_out() const { return directories_left_out_; }

 private:
  using Identity = std::pair<dev_t, ino_t>;
  void note_file(const std::string& path, const struct stat& status, bool named);
  void list(const std::string& directory, Strings& directories, Strings& links);
  void follow(const std::string& link, const std::string& root, Strings& directories);

  std::function<bool(const std::string&)> leave_out_;
  std::function<bool(const std::string&)> claim_;
  std::map<Identity, std::size_t> known_;
  std::vector<WalkedFile> files_;
  std::vector<WalkFault> faults_;
  std::uint64_t directories_left_out_ = 0;
};

}  // namespace gpuprobe::inline util

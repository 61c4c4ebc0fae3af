#pragma once

#include "gpuprobe/analyse/moments.hpp"

namespace gpuprobe::analyse {

/// The large files that a command read, and when.
class DataFiles {
 public:
  explicit DataFiles(const Recording& recording);

  /// The file that a process was reading at speed, or copying to a GPU; or null.
  [[nodiscard]] const DataFile* in_use(int pid, Millis time) const;
  /// The one whose use is nearest in time; null if the process used none.
  [[nodiscard]] const DataFile* nearest(int pid, Millis time) const;
  [[nodiscard]] const DataFile* find(const std::string& path) const;
  /// The mapped file, of any kind, of which most came in around that time; or empty.
  [[nodiscard]] static std::string paged_in(const Process& process, Millis time);
  [[nodiscard]] const std::map<std::string, DataFile>& all() const { return files_; }

 private:
  struct Use {
    Interval time;
    const DataFile* file;
  };

  void add_reads(const Process& process);
  void add_uploads(const Recording& recording);
  void add_use(int pid, const Interval& time, DataFile& file);

  std::map<std::string, DataFile> files_;
  std::map<int, std::vector<Use>> uses_;
  std::map<std::string, Interval> spans_;
  std::map<std::string, std::uint64_t> disk_bytes_;
};

std::optional<Storage> storage_of(const Recording& recording, const std::string& path);

}  // namespace gpuprobe::analyse

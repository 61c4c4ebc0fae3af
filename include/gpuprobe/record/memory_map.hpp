#pragma once

#include <set>

#include "gpuprobe/record/unwind.hpp"

namespace gpuprobe::record {

struct Mapping {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t offset = 0;
  bool executable = false;
  /// Empty unless it maps an ordinary file.
  std::string path;
  /// Only from smaps.
  std::uint64_t resident_bytes = 0;
  /// Where the first page of the same file is mapped.
  std::uint64_t first_page = 0;
};

/// A process's mappings at one moment.
class MemoryMap {
 public:
  MemoryMap() = default;
  /// From the text of `maps` or `smaps`.
  explicit MemoryMap(std::string_view text);

  [[nodiscard]] const Mapping* find(std::uint64_t address) const;
  [[nodiscard]] const std::vector<Mapping>& all() const { return mappings_; }
  /// One executable mapping for each program and library.
  [[nodiscard]] std::vector<const Mapping*> objects() const;
  /// Whether the mapping is of a large file that is no program or library.
  [[nodiscard]] bool holds_data(const Mapping& mapping) const;

 private:
  std::vector<Mapping> mappings_;
  std::set<std::string, std::less<>> object_paths_;
};

/// Files below this size are never reported one by one.
inline constexpr std::uint64_t large_file_bytes = 4 * MiB;
/// False for devices, sockets, pipes and the kernel's own files.
bool is_ordinary_file(std::string_view path);

bool is_named_like_library(const std::string& path);

}  // namespace gpuprobe::record

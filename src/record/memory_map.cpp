#include "gpuprobe/record/memory_map.hpp"

#include "gpuprobe/record/procfs.hpp"

namespace gpuprobe::record {
namespace {

std::string_view take_field(std::string_view& line, char end) {
  const std::string_view field = line.substr(0, line.find(end));
  line.remove_prefix(std::min(field.size() + 1, line.size()));
  return field;
}

/// "start-end rwxp offset device inode path"; nothing for another kind of line.
std::optional<Mapping> parse_mapping(std::string_view line) {
  const auto start = parse_integer<std::uint64_t>(take_field(line, '-'), 16);
  const auto end = parse_integer<std::uint64_t>(take_field(line, ' '), 16);
  if (!start || !end) {
    return std::nullopt;
  }
  Mapping mapping{.start = *start, .end = *end};
  mapping.executable = contains(take_field(line, ' '), "x");
  mapping.offset = parse_integer<std::uint64_t>(take_field(line, ' '), 16).value_or(0);
  take_field(line, ' ');
  take_field(line, ' ');
  if (is_ordinary_file(trim(line))) {
    mapping.path = trim(line);
  }
  return mapping;
}

}  // namespace

bool is_ordinary_file(std::string_view path) {
  if (path.starts_with("/dev/shm/")) {
    return !path.ends_with(" (deleted)");
  }
  return path.starts_with('/') &&
         !starts_with_any(path, {"/dev/", "/proc/", "/sys/", "/memfd:", "/SYSV", "/anon_hugepage"});
}

MemoryMap::MemoryMap(std::string_view text) {
  std::map<std::string, std::uint64_t> first_pages;
  while (!text.empty()) {
    const std::string_view line = take_field(text, '\n');
    if (line.starts_with("Rss:") && !mappings_.empty()) {
      mappings_.back().resident_bytes = keyed_number(line, "Rss:") * KiB;
    }
    auto mapping = parse_mapping(line);
    if (!mapping) {
      continue;
    }
    if (!mapping->path.empty()) {
      std::uint64_t& first_page = first_pages[mapping->path];
      if (mapping->offset == 0) {
        first_page = mapping->start;
      }
      mapping->first_page = first_page;
      if (mapping->executable) {
        object_paths_.insert(mapping->path);
      }
    }
    mappings_.push_back(std::move(*mapping));
  }
}

const Mapping* MemoryMap::find(std::uint64_t address) const {
  const auto found = std::partition_point(mappings_.begin(), mappings_.end(),
                                          [&](const Mapping& one) { return one.end <= address; });
  return found != mappings_.end() && found->start <= address ? &*found : nullptr;
}

std::vector<const Mapping*> MemoryMap::objects() const {
  std::vector<const Mapping*> found;
  for (const Mapping& mapping : mappings_) {
    if (mapping.executable && !mapping.path.empty() &&
        (found.empty() || found.back()->path != mapping.path)) {
      found.push_back(&mapping);
    }
  }
  return found;
}

bool is_named_like_library(const std::string& path) {
  return path.ends_with(".so") || contains(base_name(path), ".so.");
}

bool MemoryMap::holds_data(const Mapping& mapping) const {
  // A library that is being mapped has no executable part yet.
  const bool is_library = object_paths_.contains(mapping.path) || is_named_like_library(mapping.path);
  return !mapping.path.empty() && !is_library && mapping.end - mapping.start >= large_file_bytes &&
         base_name(mapping.path) != "locale-archive";
}

}  // namespace gpuprobe::record

#include "gpuprobe/host/jit_cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <numeric>
#include <set>

#include "gpuprobe/util/error.hpp"

namespace gpuprobe::host {
namespace {

/// Only the driver's own layout is walked, since CUDA_CACHE_PATH may name a directory with much else in it.
Strings buckets() {
  constexpr std::string_view digits = "0123456789abcdef";
  Strings names;
  for (const char first : digits) {
    for (const char second : digits) {
      names.push_back({first, '/', second, '/'});
    }
  }
  return names;
}

}  // namespace

std::optional<std::string> cache_write_obstacle(const fs::path& cache) {
  const auto refusal = [](const fs::path& path, int mode) -> std::optional<std::string> {
    if (::access(path.c_str(), mode) == 0) {
      return std::nullopt;
    }
    const std::string cause = errno_text();
    return fmt::format("{}: {}", path.string(), cause);
  };
  // The driver locks and updates the index on every look-up, so that one file decides whether anything hits.
  if (path_exists(cache / "index")) {
    return refusal(cache / "index", R_OK | W_OK);
  }
  fs::path existing = fs::absolute(cache);
  while (!path_exists(existing) && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  std::error_code ignored;
  return fs::is_directory(existing, ignored) ? refusal(existing, W_OK | X_OK)
                                             : fmt::format("{}: {}", existing.string(), errno_text(ENOTDIR));
}

CacheEntries cache_entries(const fs::path& directory) {
  CacheEntries entries;
  for (const auto& bucket : buckets()) {
    for (const auto& name : list_directory(directory / bucket)) {
      struct stat status {};
      if (::stat((directory / bucket / name).c_str(), &status) == 0) {
        entries[bucket + name] = static_cast<std::uint64_t>(status.st_size);
      }
    }
  }
  return entries;
}

std::optional<std::uint64_t> cache_size(const fs::path& directory) {
  for (const auto& bucket : buckets()) {
    if (::access((directory / bucket).c_str(), R_OK) != 0 && errno == EACCES) {
      return std::nullopt;
    }
  }
  return total_size(cache_entries(directory));
}

bool cache_offers(const fs::path& directory, const std::string& entry) {
  return ::access((directory / entry).c_str(), R_OK) == 0;
}

std::uint64_t total_size(const CacheEntries& entries) {
  return std::accumulate(entries.begin(), entries.end(), std::uint64_t{0},
                         [](std::uint64_t sum, const auto& entry) { return sum + entry.second; });
}

}  // namespace gpuprobe::host

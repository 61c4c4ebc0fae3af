#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "gpuprobe/util/environment.hpp"
#include "gpuprobe/util/file.hpp"

namespace gpuprobe::host {

/// What stops this user from writing the driver's cache, if anything does. Changes nothing.
std::optional<std::string> cache_write_obstacle(const fs::path& cache);

/// Sizes by path within the cache. The path is a hash of what was compiled, so it is the same in every cache.
using CacheEntries = std::map<std::string, std::uint64_t>;
/// Those that this user may list.
CacheEntries cache_entries(const fs::path& directory);
/// Nothing if this user may not list all of it.
std::optional<std::uint64_t> cache_size(const fs::path& directory);
/// Whether this user can read the entry, which takes no listing.
bool cache_offers(const fs::path& directory, const std::string& entry);
std::uint64_t total_size(const CacheEntries& entries);

}  // namespace gpuprobe::host

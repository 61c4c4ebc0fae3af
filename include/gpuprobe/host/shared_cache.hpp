#pragma once

#include <optional>
#include <string>

#include "gpuprobe/util/file.hpp"

namespace gpuprobe::host {

/// Makes a cache's directory and any missing parents: private, or such that others can pass through. Throws
/// Error.
void make_cache_directory(const fs::path& directory, bool shared);

/// Adds what other users need in order to hit the cache: to pass through its directories, read its entries
/// and write its index. `listable` also shows them the entries' names, without which they cannot check
/// relocatable code quickly. Returns what still keeps them out, if anything does.
std::optional<std::string> share_cache(const fs::path& directory, bool listable);

}  // namespace gpuprobe::host

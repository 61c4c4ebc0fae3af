#pragma once

#include <string_view>

#include "gpuprobe/util/file.hpp"

namespace gpuprobe::inline util {

/// Throws the Error that a later write would, so that a long measurement is not made for nothing.
void check_writable(const fs::path& path);

/// Leaves `path` with all of `data` or as it was. Links are followed; pipes and devices are written directly.
void write_atomically(const fs::path& path, std::string_view data);

}  // namespace gpuprobe::inline util

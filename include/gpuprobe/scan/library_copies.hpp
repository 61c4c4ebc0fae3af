// Tells the copies of a library apart.
#pragma once

#include "gpuprobe/report/libraries.hpp"
#include "gpuprobe/scan/installed_packages.hpp"

namespace gpuprobe::scan {

report::LibraryCopy describe_copy(FileSystem& files, const PackageIndex& packages, const std::string& path);

/// What `user` needs from the library called `name`, and `copy` lacks.
Strings symbols_missing_from(FileSystem& files, const std::string& copy, const std::string& user,
                             const std::string& name);

}  // namespace gpuprobe::scan

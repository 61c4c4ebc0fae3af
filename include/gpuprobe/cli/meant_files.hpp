// The files that a command's paths stand for, where one may be a report of `run`.
#pragma once

#include <set>

#include "gpuprobe/cuda/arch.hpp"
#include "gpuprobe/util/text.hpp"

namespace gpuprobe::cli {

struct MeantFiles {
  Strings paths;
  /// Those of `paths` that were given, and not taken from a report.
  Strings named;
  /// The architectures that the reports among the paths judged their files for.
  std::set<cuda::Arch> archs;
  /// The CUDA release of the oldest driver in those reports.
  std::optional<cuda::Version> driver;
};

/// A path stands for itself, unless it is a report of `run`: then for the files whose PTX that program
/// compiled. Throws Error, in the name of `command`, for any other report, and for one whose files were
/// all hidden by a warm JIT cache.
MeantFiles files_meant_by(const Strings& paths, std::string_view command);

}  // namespace gpuprobe::cli

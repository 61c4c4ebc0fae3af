#pragma once

#include "gpuprobe/util/names.hpp"

namespace gpuprobe::cuda {

/// The kinds of file that can hold device code.
enum class FileFormat { executable, shared_library, object, static_archive, fatbin, cubin, ptx };

constexpr auto names_of(FileFormat /*tag*/) {
  return std::array{"executable", "shared_library", "object", "static_archive", "fatbin", "cubin", "ptx"};
}

}  // namespace gpuprobe::cuda

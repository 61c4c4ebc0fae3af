#pragma once

#include <optional>
#include <string_view>

#include "gpuprobe/cuda/arch.hpp"

namespace gpuprobe::binary {

struct CubinFacts {
  cuda::Arch arch;
  std::optional<cuda::Version> toolkit;
  bool relocatable = false;
  bool has_code = true;
};

bool is_cubin(std::string_view head);
/// What the ELF header alone tells.
CubinFacts inspect_cubin_header(std::string_view head);
/// Needs the whole cubin. Throws Error if it is corrupt.
CubinFacts inspect_cubin(std::string_view cubin);

}  // namespace gpuprobe::binary

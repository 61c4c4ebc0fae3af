#pragma once

#include <optional>

#include "gpuprobe/binary/elf_file.hpp"

namespace gpuprobe::trace {

/// How to get from a frame to its caller's. Compilers for x86-64 and AArch64 need only these three registers.
struct FrameRule {
  /// The frame's address is this far from the stack pointer, or from the frame pointer.
  std::int64_t offset = 0;
  bool from_fp = false;
  /// Where these were saved, from the frame's address. Otherwise the register still holds the value.
  std::optional<std::int64_t> fp_at;
  std::optional<std::int64_t> return_at;
};

/// From the file's .eh_frame; nothing if it has no rule of this simple kind for `address`.
std::optional<FrameRule> frame_rule_at(const binary::ElfFile& elf, std::uint64_t address);

}  // namespace gpuprobe::trace

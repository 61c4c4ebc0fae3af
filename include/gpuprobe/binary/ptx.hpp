#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "gpuprobe/cuda/arch.hpp"

namespace gpuprobe::binary {

struct PtxHeader {
  cuda::Version isa;
  cuda::Arch target;
};

/// Nothing unless the text opens, after comments, with `.version` and `.target`.
std::optional<PtxHeader> read_ptx_header(std::string_view text);

bool ptx_has_code(std::string_view text);

/// Counts braces outside comments and strings, over text that arrives in pieces.
class PtxBraces {
 public:
  void feed(std::string_view text);
  [[nodiscard]] bool open() const { return depth_ > 0; }

 private:
  enum class State { code, line_comment, block_comment, string };
  State state_ = State::code;
  char previous_ = '\0';
  std::int64_t depth_ = 0;
};

}  // namespace gpuprobe::binary

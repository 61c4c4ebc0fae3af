#include "gpuprobe/binary/ptx.hpp"

#include <algorithm>

#include "gpuprobe/util/text.hpp"

namespace gpuprobe::binary {
namespace {

void drop_through(std::string_view& text, std::string_view end) {
  const auto at = text.find(end);
  text.remove_prefix(at == std::string_view::npos ? text.size() : at + end.size());
}

std::string_view next_ptx_word(std::string_view& text) {
  for (text = trim(text); text.starts_with("//") || text.starts_with("/*"); text = trim(text)) {
    drop_through(text, text[1] == '/' ? "\n" : "*/");
  }
  const std::string_view word = text.substr(0, text.substr(0, 32).find_first_of(" \t\r\n,/"));
  text.remove_prefix(word.size());
  return word;
}

}  // namespace

std::optional<PtxHeader> read_ptx_header(std::string_view text) {
  if (next_ptx_word(text) != ".version") {
    return std::nullopt;
  }
  const auto isa = cuda::Version::parse(next_ptx_word(text));
  const auto target =
      next_ptx_word(text) == ".target" ? cuda::Arch::parse(next_ptx_word(text)) : std::nullopt;
  return isa && target ? std::optional(PtxHeader{*isa, *target}) : std::nullopt;
}

bool ptx_has_code(std::string_view text) { return contains(text, ".entry") || contains(text, ".func"); }

void PtxBraces::feed(std::string_view text) {
  for (const char letter : text) {
    const State before = state_;
    if (state_ != State::code) {
      const bool ends_block = state_ == State::block_comment && previous_ == '*' && letter == '/';
      const bool ends_line = state_ != State::block_comment && letter == '\n';
      const bool ends_string = state_ == State::string && letter == '"';
      if (ends_block || ends_line || ends_string) {
        state_ = State::code;
      }
    } else if (previous_ == '/' && (letter == '/' || letter == '*')) {
      state_ = letter == '/' ? State::line_comment : State::block_comment;
    } else if (letter == '"') {
      state_ = State::string;
    } else if (letter == '{' || letter == '}') {
      depth_ += letter == '{' ? 1 : -1;
    }
    previous_ = state_ == before ? letter : '\0';
  }
}

}  // namespace gpuprobe::binary

#include "gpuprobe/util/json_span.hpp"

#include <algorithm>

namespace gpuprobe::inline util {

std::size_t JsonSpan::feed(std::string_view text) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (in_string_) {
      in_string_ = escaped_ || letter != '"';
      escaped_ = !escaped_ && letter == '\\';
    } else if (letter == '"') {
      in_string_ = true;
    } else if (letter == '{' || letter == '[') {
      deepest_ = std::max(deepest_, ++depth_);
    } else if ((letter == '}' || letter == ']') && --depth_ == 0) {
      return at + 1;
    }
  }
  return text.size();
}

}  // namespace gpuprobe::inline util

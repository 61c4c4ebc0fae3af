#pragma once

#include <string_view>

namespace gpuprobe::inline util {

/// Finds where a JSON object or list ends, and how deep it nests, without parsing it.
class JsonSpan {
 public:
  /// Returns how much of `text` belongs to the value. Call again with what follows until it is `closed`.
  std::size_t feed(std::string_view text);
  [[nodiscard]] bool closed() const { return deepest_ > 0 && depth_ == 0; }
  [[nodiscard]] int deepest() const { return deepest_; }

 private:
  int depth_ = 0;
  int deepest_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace gpuprobe::inline util

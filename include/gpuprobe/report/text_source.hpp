#pragma once

#include <optional>

#include "gpuprobe/util/gzip.hpp"

namespace gpuprobe::report {

/// UTF-8 from bytes that may be gzipped, and may be UTF-16 or UTF-32 of either order, with or without a mark.
class TextSource {
 public:
  explicit TextSource(Source& bytes);

  /// Appends some more to `text`; false at the end. Throws Error.
  bool append_to(std::string& text);

 private:
  Reader raw_;
  std::optional<GzipSource> gzip_;
  std::optional<Reader> inflated_;
  std::size_t unit_size_ = 1;
  bool big_endian_ = false;
  char32_t high_surrogate_ = 0;
};

}  // namespace gpuprobe::report

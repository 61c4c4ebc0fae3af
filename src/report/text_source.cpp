#include "gpuprobe/report/text_source.hpp"

#include "gpuprobe/util/units.hpp"

namespace gpuprobe::report {
namespace {

void append_utf8(std::string& text, char32_t letter) {
  const int tail = letter < 0x80 ? 0 : (letter < 0x800 ? 1 : (letter < 0x10000 ? 2 : 3));
  const char32_t lead = tail == 0 ? 0 : 0xFF80U >> tail;
  text += static_cast<char>(lead | letter >> (6 * tail));
  for (int rest = tail - 1; rest >= 0; --rest) {
    text += static_cast<char>(0x80U | (letter >> (6 * rest) & 0x3FU));
  }
}

}  // namespace

TextSource::TextSource(Source& bytes) : raw_(bytes) {
  if (is_gzip(raw_.peek(3))) {
    inflated_.emplace(gzip_.emplace(raw_));
  }
  const std::string_view head = (inflated_ ? *inflated_ : raw_).peek(4);
  if (head.size() < 4) {
    return;
  }
  // Without a mark, the zero bytes of an ASCII first letter tell the encoding.
  big_endian_ = head[0] == '\0' || head.starts_with("\xFE\xFF");
  if (big_endian_ || head[1] == '\0' || head.starts_with("\xFF\xFE")) {
    unit_size_ = head.substr(big_endian_ ? 0 : 2, 2) == std::string_view("\0\0", 2) ? 4 : 2;
  }
}

bool TextSource::append_to(std::string& text) {
  Reader& reader = inflated_ ? *inflated_ : raw_;
  const std::string_view data = reader.peek(64 * KiB);
  if (unit_size_ == 1) {
    text += data;
  }
  for (std::size_t at = 0; unit_size_ != 1 && at + unit_size_ <= data.size(); at += unit_size_) {
    char32_t unit = 0;
    for (std::size_t byte = 0; byte < unit_size_; ++byte) {
      unit = unit << 8U | static_cast<unsigned char>(data[at + (big_endian_ ? byte : unit_size_ - 1 - byte)]);
    }
    if (unit >= 0xD800 && unit < 0xDC00) {
      high_surrogate_ = unit - 0xD800;
    } else {
      append_utf8(text, unit >= 0xDC00 && unit < 0xE000 ? 0x10000 + (high_surrogate_ << 10U) + (unit - 0xDC00)
                                                        : unit);
    }
  }
  return reader.skip(data.size()) != 0;
}

}  // namespace gpuprobe::report

#include "gpuprobe/util/escape.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>

namespace gpuprobe::inline util {
namespace {

struct CodePoint {
  char32_t value = 0;
  std::size_t length = 1;
  bool valid = false;
};

CodePoint first_code_point(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) {
    return {lead, 1, true};
  }
  const std::size_t length = lead >= 0xF0 ? 4 : (lead >= 0xE0 ? 3 : 2);
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) {
    return {lead};
  }
  char32_t value = lead & (0xFFU >> (length + 1));
  for (const char next : text.substr(1, length - 1)) {
    if ((static_cast<unsigned char>(next) & 0xC0U) != 0x80) {
      return {lead};
    }
    value = value << 6U | (static_cast<unsigned char>(next) & 0x3FU);
  }
  constexpr std::array<char32_t, 5> smallest{0, 0, 0x80, 0x800, 0x10000};
  const bool valid = value >= smallest[length] && value <= 0x10FFFF && (value < 0xD800 || value > 0xDFFF);
  return valid ? CodePoint{value, length, true} : CodePoint{lead};
}

bool steers_display(char32_t value) {
  return value < 0x20 || (value >= 0x7F && value < 0xA0) || value == 0x61C || value == 0x200E ||
         value == 0x200F || (value >= 0x2028 && value <= 0x202E) || (value >= 0x2066 && value <= 0x2069) ||
         value == 0xFEFF || value == 0xFFFE || value == 0xFFFF;
}

std::size_t columns_of(char32_t value) {
  if (value >= 0x300 && value < 0x370) {
    return 0;
  }
  const bool wide = (value >= 0x2E80 && value < 0xA4D0) || (value >= 0xAC00 && value < 0xD7A4) ||
                    (value >= 0xFF00 && value <= 0xFF60) || (value >= 0x1F300 && value < 0x40000);
  return wide ? 2 : 1;
}

std::string spell_out(std::string_view text, bool controls) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const CodePoint point = first_code_point(text);
    const auto number = static_cast<unsigned>(point.value);
    if (point.valid && !(controls && steers_display(point.value))) {
      result += text.substr(0, point.length);
    } else {
      result += point.length == 1 ? fmt::format("\\x{:02x}", number) : fmt::format("\\u{:04x}", number);
    }
    text.remove_prefix(point.length);
  }
  return result;
}

}  // namespace

std::string valid_utf8(std::string_view text) { return spell_out(text, false); }

std::string printable(std::string_view text) { return spell_out(text, true); }

std::string escape_markup(std::string_view text) {
  std::string result;
  for (const char letter : printable(text)) {
    switch (letter) {
      case '&':
        result += "&amp;";
        break;
      case '<':
        result += "&lt;";
        break;
      case '>':
        result += "&gt;";
        break;
      case '"':
        result += "&quot;";
        break;
      case '\'':
        result += "&#39;";
        break;
      default:
        result += letter;
    }
  }
  return result;
}

std::string shell_quote(std::string_view word) {
  const std::string_view home = word.starts_with("~/") ? "~/" : "";
  word.remove_prefix(home.size());
  const bool plain = std::all_of(word.begin(), word.end(), [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || contains("_-+=./:,@%", {&letter, 1});
  });
  if (plain && !(word.empty() && home.empty())) {
    return fmt::format("{}{}", home, word);
  }
  return fmt::format("{}'{}'", home, replace_all(word, "'", "'\\''"));
}

std::string shell_command(const Strings& words) {
  Strings quoted(words.size());
  std::transform(words.begin(), words.end(), quoted.begin(), shell_quote);
  return join(quoted, " ");
}

std::size_t display_width(std::string_view text) {
  std::size_t width = 0;
  while (!text.empty()) {
    const CodePoint point = first_code_point(text);
    width += columns_of(point.value);
    text.remove_prefix(point.length);
  }
  return width;
}

std::string keep_head(std::string_view text, std::size_t bytes) {
  if (text.size() <= bytes) {
    return std::string(text);
  }
  while (bytes > 0 && (static_cast<unsigned char>(text[bytes]) & 0xC0U) == 0x80U) {
    --bytes;
  }
  return std::string(text.substr(0, bytes)) + "…";
}

std::string keep_tail(std::string_view text, std::size_t width) {
  std::size_t left = display_width(text);
  if (left <= width) {
    return std::string(text);
  }
  while (!text.empty() && left + 1 > width) {
    const CodePoint point = first_code_point(text);
    left -= columns_of(point.value);
    text.remove_prefix(point.length);
  }
  return fmt::format("…{}", text);
}

}  // namespace gpuprobe::inline util

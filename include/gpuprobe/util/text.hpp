#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuprobe::inline util {

using Strings = std::vector<std::string>;

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
/// For ASCII letters and digits, whatever the locale.
bool is_alphanumeric(char letter);
inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}
template <class Prefixes = std::initializer_list<std::string_view>>
bool starts_with_any(std::string_view text, const Prefixes& prefixes) {
  return std::any_of(prefixes.begin(), prefixes.end(),
                     [&](std::string_view prefix) { return text.starts_with(prefix); });
}
/// Splits at any of `separators` and drops empty pieces.
Strings split(std::string_view text, std::string_view separators);
std::string join(const Strings& parts, std::string_view separator);
/// "a", "a and b", "a, b and c"; past `most` items, "a, b and 3 more".
std::string listing(const Strings& parts, std::size_t most = SIZE_MAX);
/// "1 module", "29 modules", "2 processes".
std::string counted(std::uint64_t count, std::string_view noun);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
/// What follows the last '/' or '!'.
std::string base_name(std::string_view path);

std::size_t edit_distance(std::string_view first, std::string_view second);
/// Up to three of `candidates` that `typed` could be a slip for, closest first.
Strings closest(std::string_view typed, const Strings& candidates);
/// "did you mean a or b? ", or nothing if no candidate is close.
std::string did_you_mean(std::string_view typed, const Strings& candidates);

/// The whole of `text` as an integer.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  return problem == std::errc{} && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

}  // namespace gpuprobe::inline util

#include "gpuprobe/util/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <numeric>

namespace gpuprobe::inline util {

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const auto first = text.find_first_not_of(blanks);
  return first == std::string_view::npos ? text.substr(0, 0)
                                         : text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return result;
}

bool is_alphanumeric(char letter) {
  return (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') ||
         (letter >= 'A' && letter <= 'Z');
}

Strings split(std::string_view text, std::string_view separators) {
  Strings pieces;
  for (auto start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const auto end = text.find_first_of(separators, start);
    pieces.emplace_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return pieces;
}

std::string join(const Strings& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string listing(const Strings& parts, std::size_t most) {
  if (parts.size() < 2) {
    return join(parts, "");
  }
  const bool cut = parts.size() > most;
  const Strings head(parts.begin(),
                     parts.begin() + static_cast<std::ptrdiff_t>(cut ? most : parts.size() - 1));
  return fmt::format("{} and {}", join(head, ", "),
                     cut ? fmt::format("{} more", parts.size() - most) : parts.back());
}

std::string counted(std::uint64_t count, std::string_view noun) {
  if (count == 1) {
    return fmt::format("1 {}", noun);
  }
  if (noun.ends_with('y')) {
    return fmt::format("{} {}ies", count, noun.substr(0, noun.size() - 1));
  }
  return fmt::format("{} {}{}", count, noun, noun.ends_with('s') || noun.ends_with("ch") ? "es" : "s");
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (auto at = text.find(from); !from.empty() && at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::string base_name(std::string_view path) { return std::string(path.substr(path.find_last_of("/!") + 1)); }

std::size_t edit_distance(std::string_view first, std::string_view second) {
  std::vector<std::size_t> row(second.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : first) {
    std::size_t diagonal = row[0]++;
    for (std::size_t column = 1; column < row.size(); ++column) {
      const std::size_t substituted = diagonal + (letter == second[column - 1] ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({substituted, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

std::string did_you_mean(std::string_view typed, const Strings& candidates) {
  const Strings near = closest(typed, candidates);
  return near.empty() ? "" : "did you mean " + join(near, " or ") + "? ";
}

Strings closest(std::string_view typed, const Strings& candidates) {
  const std::string wanted = lower(typed);
  std::vector<std::pair<std::size_t, std::string>> ranked;
  for (const auto& candidate : candidates) {
    const std::size_t distance = edit_distance(wanted, lower(candidate));
    if (distance <= std::max<std::size_t>(2, wanted.size() / 3) ||
        (wanted.size() > 2 && contains(lower(candidate), wanted))) {
      ranked.emplace_back(distance, candidate);
    }
  }
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  Strings best;
  for (std::size_t index = 0; index < std::min<std::size_t>(3, ranked.size()); ++index) {
    best.push_back(ranked[index].second);
  }
  return best;
}

}  // namespace gpuprobe::inline util

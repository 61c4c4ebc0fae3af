#include "gpuprobe/util/units.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>

#include "gpuprobe/util/error.hpp"
#include "gpuprobe/util/text.hpp"

namespace gpuprobe::inline util {
namespace {

using UnitTable = std::map<std::string, double>;

/// Consumes one number and its unit from the front of `text`.
std::optional<double> take_quantity(std::string_view& text, const UnitTable& units) {
  double value = 0;
  const auto [end, problem] =
      std::from_chars(text.data(), text.data() + text.size(), value, std::chars_format::fixed);
  if (problem != std::errc{} || !std::isfinite(value) || value < 0) {
    return std::nullopt;
  }
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  const std::string_view unit = text.substr(0, text.find_first_of("0123456789"));
  text.remove_prefix(unit.size());
  const auto found = units.find(lower(trim(unit)));
  if (found == units.end() || (trim(unit).empty() && !text.empty())) {
    return std::nullopt;
  }
  return value * found->second;
}

std::string scaled_bytes(std::uint64_t bytes, double step, std::initializer_list<const char*> units) {
  auto value = static_cast<double>(bytes);
  const char* unit = "B";
  for (const char* larger : units) {
    if (value < step) {
      break;
    }
    value /= step;
    unit = larger;
  }
  return fmt::format("{:.{}f} {}", value, value < 100 && value != std::floor(value) ? 1 : 0, unit);
}

}  // namespace

std::string format_duration(Millis duration) {
  const double ms = duration.count();
  const double size = std::abs(ms);
  // Each limit is where rounding would add a digit.
  if (size >= 99950) {
    return fmt::format("{:.0f} s", ms / 1000);
  }
  if (size >= 999.5) {
    return fmt::format("{:.{}f} s", ms / 1000, size < 9995 ? 2 : 1);
  }
  if (size >= 0.9995) {
    return fmt::format("{:.{}f} ms", ms, size < 99.95 ? 1 : 0);
  }
  return fmt::format("{:.{}f} µs", ms * 1000, size < 0.00995 && size > 0 ? 1 : 0);
}

std::string format_bytes(std::uint64_t bytes) {
  return scaled_bytes(bytes, 1024, {"KiB", "MiB", "GiB", "TiB"});
}

std::string format_decimal_bytes(std::uint64_t bytes) {
  return scaled_bytes(bytes, 1000, {"kB", "MB", "GB", "TB"});
}

std::string format_rate(double bytes_per_second) {
  return format_decimal_bytes(static_cast<std::uint64_t>(std::clamp(bytes_per_second, 0.0, 1e18))) + "/s";
}

std::string format_percent(double share) { return fmt::format("{:.1f}%", share * 100); }

Millis parse_duration(std::string_view text) {
  static const UnitTable units{{"", 1e3},        {"ns", 1e-6},      {"us", 1e-3}, {"µs", 1e-3},
                               {"ms", 1},        {"s", 1e3},        {"sec", 1e3}, {"secs", 1e3},
                               {"second", 1e3},  {"seconds", 1e3},  {"m", 60e3},  {"min", 60e3},
                               {"minute", 60e3}, {"minutes", 60e3}, {"h", 3600e3}};
  constexpr Millis longest = std::chrono::hours(24 * 365);
  std::string_view rest = trim(text);
  Millis total{};
  do {
    const auto part = take_quantity(rest, units);
    if (!part) {
      throw Error("'{}' is not a duration; write it like 500ms, 2s or 1.5min", text);
    }
    total += Millis(*part);
  } while (!rest.empty());
  if (total > longest) {
    throw Error("the duration '{}' is longer than a year", text);
  }
  return total;
}

std::uint64_t parse_size(std::string_view text) {
  static const UnitTable units{
      {"", 1},         {"b", 1},       {"k", 0x1p10},   {"ki", 0x1p10},  {"kib", 0x1p10}, {"kb", 1e3},
      {"m", 0x1p20},   {"mi", 0x1p20}, {"mib", 0x1p20}, {"mb", 1e6},     {"g", 0x1p30},   {"gi", 0x1p30},
      {"gib", 0x1p30}, {"gb", 1e9},    {"t", 0x1p40},   {"tib", 0x1p40}, {"tb", 1e12}};
  std::string_view rest = trim(text);
  const auto bytes = take_quantity(rest, units);
  if (!bytes || !rest.empty() || *bytes > 0x1p60) {
    throw Error("'{}' is not a size; write it like 4096, 64KiB or 1.5GiB", text);
  }
  return static_cast<std::uint64_t>(std::round(*bytes));
}

}  // namespace gpuprobe::inline util

#include "gpuprobe/record/python_layout.hpp"

#include <array>

#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::record {
namespace {

// From the headers of each release. The name is the qualified one from 3.11 on.
constexpr auto python_layouts = std::to_array<PythonLayout>({
    {{3, 8}, {32, 0, 8}, {176, 24}, {24, 32, 104, 360}, {104, 112, 40, 120, 72, 0}, 24, 48, 72},
    {{3, 9}, {32, 0, 8}, {176, 24}, {24, 32, 104, 360}, {104, 112, 40, 120, 72, 0}, 24, 48, 72},
    {{3, 10}, {32, 0, 8}, {176, 24}, {24, 32, 96, 352}, {104, 112, 40, 120, 72, 0}, 24, 48, 72},
    {{3, 11}, {40, 0, 16}, {160, 56, 8}, {48, 32, 56, 72}, {112, 128, 72, 136, 96, 184}, 24, 48, 72},
    {{3, 12}, {40, 0, 72}, {144, 56, 0}, {8, 0, 56, 72, 70}, {112, 128, 68, 136, 96, 192}, 24, 40, 56},
    {{3, 13}, {}, {160, 72}, {8, 0, 56, 72, 70}, {112, 128, 68, 136, 96, 200}, 24, 40, 56},
    {{3, 14}, {}, {160, 72}, {8, 0, 56, 80, 74}, {112, 128, 68, 136, 96, 208}, 32, 40, 56},
});

/// Before 3.10, each pair of bytes says how far the offset and the line advance.
int line_from_steps(std::string_view table, int line, std::int64_t offset) {
  for (std::size_t at = 0; at + 1 < table.size(); at += 2) {
    offset -= static_cast<std::uint8_t>(table[at]);
    if (offset < 0) {
      break;
    }
    line += static_cast<std::int8_t>(table[at + 1]);
  }
  return line;
}

/// In 3.10, each pair gives the length of a range and the change of line that applies to it.
int line_from_ranges(std::string_view table, int line, std::int64_t offset) {
  constexpr std::int8_t no_line = -128;
  for (std::size_t at = 0; at + 1 < table.size() && offset >= 0; at += 2) {
    offset -= static_cast<std::uint8_t>(table[at]);
    const auto change = static_cast<std::int8_t>(table[at + 1]);
    line += change == no_line ? 0 : change;
  }
  return line;
}

/// Six bits to a byte, the lowest first, with the sign in the lowest bit.
int signed_varint(std::string_view bytes) {
  constexpr unsigned more = 0x40;
  unsigned value = 0;
  for (std::size_t at = 0; at < std::min<std::size_t>(bytes.size(), 4); ++at) {
    const auto byte = static_cast<std::uint8_t>(bytes[at]);
    value |= (byte & (more - 1)) << (6 * at);
    if ((byte & more) == 0) {
      break;
    }
  }
  const auto size = static_cast<int>(value >> 1U);
  return (value & 1U) != 0 ? -size : size;
}

/// From 3.11, only the first byte of an entry has its top bit set. It holds the entry's form, and the number
/// of two-byte instructions that it covers.
int line_from_locations(std::string_view table, int line, std::int64_t offset) {
  enum Form : int { same_line = 10, two_lines_on = 12, without_columns = 13, long_form = 14 };
  for (std::size_t at = 0; at < table.size() && offset >= 0; ++at) {
    const auto byte = static_cast<std::uint8_t>(table[at]);
    if (byte < 0x80) {
      continue;
    }
    const int form = byte >> 3 & 0xF;
    if (form >= same_line && form <= two_lines_on) {
      line += form - same_line;
    } else if (form == without_columns || form == long_form) {
      line += signed_varint(table.substr(at + 1));
    }
    offset -= std::int64_t{2} * ((byte & 7) + 1);
  }
  return line;
}

}  // namespace

const PythonLayout* python_layout(cuda::Version version) {
  return first_where(python_layouts, [&](const PythonLayout& layout) { return layout.version == version; });
}

int python_line(cuda::Version version, std::string_view table, int first_line, std::int64_t offset) {
  if (version < cuda::Version{3, 10}) {
    return line_from_steps(table, first_line, offset);
  }
  if (version == cuda::Version{3, 10}) {
    return line_from_ranges(table, first_line, offset);
  }
  return line_from_locations(table, first_line, offset);
}

}  // namespace gpuprobe::record

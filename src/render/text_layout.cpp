#include "gpuprobe/render/text_layout.hpp"

#include <fmt/format.h>

#include <numeric>
#include <utility>

#include "gpuprobe/render/chart_scale.hpp"
#include "gpuprobe/util/escape.hpp"

namespace gpuprobe::render {
namespace {

constexpr std::size_t column_gap = 2;

std::string finish_line(std::string line) { return line.erase(line.find_last_not_of(' ') + 1) + "\n"; }

std::vector<std::size_t> column_widths(const Table& table, std::size_t room) {
  std::vector<std::size_t> widths(table.columns.size());
  const auto widen = [&](const std::vector<Cell>& cells) {
    for (std::size_t at = 0; at < std::min(cells.size(), widths.size()); ++at) {
      widths[at] = std::max(widths[at], display_width(printable(cells[at].text)));
    }
  };
  widen(table.header());
  for (const Table::Row& row : table.rows) {
    widen(row.cells);
  }
  // Paths give way, the widest first, but never down to nothing.
  constexpr std::size_t narrowest_path = 20;
  for (std::size_t total = std::accumulate(widths.begin(), widths.end(), column_gap * widths.size());
       total > room; --total) {
    std::size_t* widest = nullptr;
    for (std::size_t at = 0; at < widths.size(); ++at) {
      widest = table.columns[at].kind == Column::Kind::path &&
                       widths[at] > (widest != nullptr ? *widest : narrowest_path)
                   ? &widths[at]
                   : widest;
    }
    if (widest == nullptr) {
      break;
    }
    --*widest;
  }
  return widths;
}

std::string cells_text(const std::vector<Cell>& cells, const std::vector<Column>& columns,
                       const std::vector<std::size_t>& widths) {
  std::string line;
  for (std::size_t at = 0; at < std::min(cells.size(), widths.size()); ++at) {
    const std::string cell = keep_tail(printable(cells[at].text), widths[at]);
    const std::string padding(widths[at] - std::min(widths[at], display_width(cell)), ' ');
    line.append(column_gap, ' ')
        .append(columns[at].kind == Column::Kind::number ? padding + cell : cell + padding);
  }
  return line;
}

}  // namespace

std::string wrap_text(std::string_view text, const std::string& lead, std::optional<std::size_t> indent) {
  std::string result;
  std::string line = lead;
  bool fresh = true;
  // A number stays with its unit.
  Strings words;
  for (auto& word : split(printable(text), " ")) {
    const bool unit = !words.empty() && word.size() <= 5 &&
                      std::isdigit(static_cast<unsigned char>(words.back().back())) != 0 &&
                      contains(" s ms µs B kB MB GB KiB MiB GiB GB/s ",
                               " " + word.substr(0, word.find_first_of(".,;:)")) + " ");
    unit ? words.back() += " " + word : words.emplace_back(std::move(word));
  }
  for (const auto& word : words) {
    if (!fresh && display_width(line) + 1 + display_width(word) > text_width) {
      result += finish_line(std::exchange(line, std::string(indent.value_or(display_width(lead)), ' ')));
      fresh = true;
    }
    line.append(fresh ? "" : " ").append(word);
    fresh = false;
  }
  return result + finish_line(line);
}

std::string bar_text(double length, std::size_t width) {
  constexpr std::array partial{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths = static_cast<std::size_t>(
      std::lround((length > 0 ? std::min(length, 1.0) : 0) * static_cast<double>(8 * width)));
  std::string bar;
  for (std::size_t full = 0; full < eighths / 8; ++full) {
    bar += "█";
  }
  return bar + partial.at(eighths % 8);
}

std::string table_text(const Table& table) {
  constexpr std::size_t narrowest_bar = 10;
  constexpr std::size_t widest_bar = 24;
  const auto widths = column_widths(table, text_width - (table.has_bars() ? column_gap + narrowest_bar : 0));
  std::string text = finish_line(cells_text(table.header(), table.columns, widths));
  for (const Table::Row& row : table.rows) {
    std::string line = cells_text(row.cells, table.columns, widths).append(column_gap, ' ');
    if (row.bar) {
      line += bar_text(row.bar->length, std::clamp(text_width - std::min(text_width, display_width(line)),
                                                   narrowest_bar, widest_bar));
    }
    text += row.note.empty() ? finish_line(line) : wrap_text(row.note, line);
  }
  return text;
}

std::string chart_text(const Chart& chart) {
  constexpr std::size_t columns = 57;
  constexpr std::string_view marks = "opRmgx";
  const ChartScale scale(chart);
  const std::size_t per_decade = scale.decades() > 5 ? 2 : 3;
  const std::size_t top = static_cast<std::size_t>(scale.decades()) * per_decade;
  const auto column_of = [&](std::uint64_t size) {
    return static_cast<std::size_t>(std::lround(scale.x(size) * (columns - 1)));
  };
  Strings grid(top + 1, std::string(columns, ' '));
  Strings legend;
  for (const Curve& curve : chart.curves) {
    const char mark = marks.at(static_cast<std::size_t>(curve.method));
    legend.push_back(fmt::format("{} {}", mark, name_of(curve.method)));
    for (const CopyPoint& point : curve.points) {
      char& cell = grid.at(static_cast<std::size_t>(
                               std::lround(scale.y(point.steady.median) * static_cast<double>(top))))
                       .at(column_of(point.size_bytes));
      cell = cell == ' ' || cell == mark ? mark : '*';
    }
  }
  std::string text = "  " + printable(chart.title) + "\n";
  for (std::size_t row = top + 1; row-- > 0;) {
    const std::string label =
        row % per_decade == 0 ? format_duration(scale.gridline(static_cast<int>(row / per_decade))) : "";
    text += finish_line(fmt::format("{:>10} │{}", label, grid[row]));
  }
  std::string axis;
  for (const std::uint64_t size : scale.size_marks()) {
    axis.resize(std::max(axis.size(), column_of(size)), ' ');
    axis += format_bytes(size) + " ";
  }
  return text + finish_line(std::string(12, ' ') + axis) +
         finish_line(std::string(12, ' ') + join(legend, "  ") + "  * several");
}

}  // namespace gpuprobe::render

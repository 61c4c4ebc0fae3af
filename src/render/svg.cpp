#include "gpuprobe/render/svg.hpp"

#include <fmt/format.h>

#include "gpuprobe/render/chart_scale.hpp"
#include "gpuprobe/report/phases.hpp"
#include "gpuprobe/util/escape.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::render {
namespace {

constexpr std::array series_marks{"●", "■", "◆", "▲", "✕", "○"};

std::string percent_of_width(double share) { return fmt::format("{:.2f}%", clamp_share(share) * 100); }

std::string svg_text(const std::string& x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     escape_markup(text));
}

/// Spans under this process id sum up the whole command, and the others belong to one of its processes.
constexpr int whole_command_pid = 0;

std::string timeline_lane(const PhaseName& phase, const std::vector<Span>& spans, Millis length,
                          const std::string& marker) {
  constexpr double narrowest_span = 0.002;
  std::string lane = fmt::format(R"(<div>{}</div><svg height="16">)", escape_markup(phase_label(phase)));
  for (const Span& span : spans) {
    if (span.pid == whole_command_pid && span.phase == phase) {
      lane += fmt::format(
          R"(<rect class="span" x="{}" width="{}" y="2" height="12"><title>{} at {}</title></rect>)",
          percent_of_width(span.start / length),
          percent_of_width(std::max(span.duration / length, narrowest_span)), format_duration(span.duration),
          format_duration(span.start));
    }
  }
  return lane + marker + "</svg>\n";
}

}  // namespace

std::string chart_svg(const Chart& chart) {
  constexpr double height = 260;
  const ChartScale scale(chart);
  const auto x = [&](std::uint64_t size) { return percent_of_width(scale.x(size)); };
  const auto y = [&](Millis time) { return height * (1 - scale.y(time)); };
  std::string svg = fmt::format(
      R"(<figure><figcaption>{0}</figcaption><div class="plot"><svg height="{1}" role="img" aria-label="{0}">)",
      escape_markup(chart.title), height + 20);
  for (const Crossover& one : chart.crossovers) {
    svg += fmt::format(
        R"(<rect class="band" x="{}" width="{}" height="{}"><title>{} overtakes {}</title></rect>)",
        x(one.low_bytes), percent_of_width(scale.x(one.high_bytes) - scale.x(one.low_bytes)), height,
        name_of(one.above), name_of(one.below));
  }
  for (int step = 0; step <= scale.decades(); ++step) {
    svg +=
        fmt::format(R"(<line class="grid" x2="100%" y1="{0:.1f}" y2="{0:.1f}"/>)", y(scale.gridline(step)));
    svg += svg_text("-8", y(scale.gridline(step)) + 4, "end", format_duration(scale.gridline(step)));
  }
  for (const std::uint64_t size : scale.size_marks()) {
    svg += svg_text(x(size), height + 18, "middle", format_bytes(size));
  }
  std::string legend;
  for (const Curve& curve : chart.curves) {
    const auto series = static_cast<std::size_t>(curve.method);
    legend += fmt::format(R"(<span><b class="s{}">{}</b> {}</span> )", series, series_marks.at(series),
                          name_of(curve.method));
    svg += fmt::format(R"(<g class="series s{}">)", series);
    const CopyPoint* last = nullptr;
    for (const CopyPoint& point : curve.points) {
      if (last != nullptr) {
        svg += fmt::format(R"(<line x1="{}" y1="{:.1f}" x2="{}" y2="{:.1f}"/>)", x(last->size_bytes),
                           y(last->steady.median), x(point.size_bytes), y(point.steady.median));
      }
      svg += fmt::format(R"(<text x="{}" y="{:.1f}">{}<title>{}: {}</title></text>)", x(point.size_bytes),
                         y(point.steady.median), series_marks.at(series), format_bytes(point.size_bytes),
                         format_duration(point.steady.median));
      last = &point;
    }
    svg += "</g>\n";
  }
  return fmt::format("{}</svg></div><p class=\"legend\">{}{}</p></figure>\n", svg, legend,
                     chart.crossovers.empty() ? "" : "<span>Shaded: a crossover</span>");
}

std::string timeline_svg(const Timeline& timeline) {
  const Millis length = std::max(timeline.length, Millis(1e-6));
  const std::string marker = timeline.first_kernel
                                 ? fmt::format(R"(<line class="marker" x1="{0}" x2="{0}" y2="16"/>)",
                                               percent_of_width(*timeline.first_kernel / length))
                                 : "";
  std::string html = fmt::format(R"(<figure><figcaption>Timeline{}</figcaption><div class="lanes">)",
                                 marker.empty() ? "" : "; the dashed line is the first kernel");
  constexpr std::size_t most_lanes = 32;
  std::vector<PhaseName> phases;
  for (const Span& span : timeline.spans) {
    if (span.pid == whole_command_pid && !includes(phases, span.phase) && phases.size() < most_lanes) {
      phases.push_back(span.phase);
      html += timeline_lane(span.phase, timeline.spans, length, marker);
    }
  }
  return fmt::format("{}<div></div><svg height=\"18\">{}{}{}</svg></div></figure>\n", html,
                     svg_text("0", 14, "start", "0"),
                     svg_text("50%", 14, "middle", format_duration(length / 2)),
                     svg_text("100%", 14, "end", format_duration(length)));
}

}  // namespace gpuprobe::render

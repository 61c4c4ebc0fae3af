#include "gpuprobe/render/formats.hpp"

#include "gpuprobe/render/document.hpp"
#include "gpuprobe/report/json.hpp"

namespace gpuprobe::render {

std::span<const OutputFormat> output_formats() {
  static constexpr auto formats = std::to_array<OutputFormat>({
      {"json", "Save the whole report as JSON; with any of these, - prints it instead of the text",
       report_to_json},
      {"markdown", "Write Markdown for a ticket or a CI summary",
       [](const Report& report) { return to_markdown(lay_out(report)); }},
      {"html", "Write one self-contained web page",
       [](const Report& report) { return to_html(lay_out(report)); }},
      {"junit", "Write JUnit XML for a CI system", to_junit},
      {"trace", "Write a Chrome trace that Perfetto opens", to_trace},
      {"csv", "Write the figures as CSV", to_csv},
      {"prometheus", "Write the figures as Prometheus text", to_prometheus},
  });
  return formats;
}

}  // namespace gpuprobe::render

#include <fmt/format.h>

#include "gpuprobe/render/sections.hpp"

namespace gpuprobe::render {
namespace {

constexpr std::size_t most_outliers = 30;
constexpr std::size_t most_skipped_reports = 50;

/// An error message shortened to fit a table's cell. The finding for that report has all of it.
std::string first_clause(const std::string& message) { return message.substr(0, message.find(':')); }

}  // namespace

void add_fleet_sections(const Report& report, Document& document) {
  if (!report.fleet) {
    return;
  }
  for (const FleetGroup& group : report.fleet->groups) {
    Section section{fmt::format("{} ({}): {}, {}", group.model, group.command.str(),
                                counted(group.nodes, "node"), counted(group.gpus, "GPU"))};
    Table phases{{text_column(""), number_column("min"), number_column("median"), number_column("p90"),
                  number_column("p99"), number_column("max")}};
    for (const PhaseSpread& one : group.phases) {
      phases.rows.push_back({{phase_label(one.phase), format_duration(one.min), format_duration(one.median),
                              format_duration(one.p90), format_duration(one.p99), format_duration(one.max)}});
    }
    Table outliers{{path_column("outlier"), number_column("GPU"), text_column("phase"), number_column("time"),
                    number_column("typical")}};
    for (const Outlier& one : group.outliers) {
      outliers.rows.push_back({{one.node, std::to_string(one.gpu), phase_label(one.phase),
                                format_duration(one.time), format_duration(one.typical)}});
    }
    add_table(section, phases);
    add_table(section, outliers, most_outliers);
    if (group.phases.empty()) {
      section.blocks.emplace_back(Paragraph{"These reports have no times."});
    }
    document.sections.push_back(std::move(section));
  }
  Table counts{
      {text_column("finding"), text_column("severity"), number_column("nodes"), path_column("such as")}};
  for (const FindingCount& count : report.fleet->findings) {
    counts.rows.push_back({{count.code, std::string(name_of(count.severity)), std::to_string(count.nodes),
                            count.examples.empty() ? "" : count.examples.front()}});
  }
  add_table(document.sections.emplace_back(Section{"Findings on the nodes"}), counts);
  Table skipped{{path_column("report"), text_column("why")}};
  for (const Unreadable& input : report.unreadable) {
    skipped.rows.push_back({{input.path, first_clause(input.reason)}});
  }
  add_table(document.sections.emplace_back(Section{"Skipped"}), skipped, most_skipped_reports);
}

}  // namespace gpuprobe::render

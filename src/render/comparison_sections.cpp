#include "gpuprobe/render/sections.hpp"

namespace gpuprobe {
namespace {

void add_changes(Document& document, const char* title, const std::vector<FactChange>& changes) {
  Table table{"ppp", {"", "before", "after"}};
  for (const FactChange& change : changes) {
    table.rows.push_back({{change.name, change.before.value_or("none"), change.after.value_or("none")}});
  }
  add_table(document.sections.emplace_back(Section{title}), table, 50);
}

}  // namespace

void add_diff_sections(const Report& report, Document& document) {
  if (!report.diff) {
    return;
  }
  const Diff& diff = *report.diff;
  std::map<std::string, Table> tables;
  for (const auto& [subject, phase, time] : diff.times) {
    Table& table = tables.emplace(subject, Table{"lrrrl", {subject, "before", "after", "noise", "change"}})
                       .first->second;
    const std::string share = time.before > Millis{}
                                  ? fmt::format(" by {:.0f}%", std::abs(time.after / time.before - 1) * 100)
                                  : "";
    table.rows.push_back(
        {{phase_label(phase), format_duration(time.before), format_duration(time.after),
          "±" + format_duration(time.noise),
          std::string(name_of(time.change)) + (time.change == Change::inconclusive ? "" : share)}});
  }
  Section times{fmt::format("From {} to {}", diff.before, diff.after)};
  for (auto& [subject, table] : tables) {
    add_table(times, std::move(table));
  }
  document.sections.push_back(std::move(times));
  add_changes(document, "Changes in setup", diff.setup);
  add_changes(document, "Changes in files", diff.files);
  add_changes(document, "Changes in findings", diff.findings);
}

void add_fleet_sections(const Report& report, Document& document) {
  if (!report.fleet) {
    return;
  }
  for (const FleetGroup& group : report.fleet->groups) {
    Section section{fmt::format("{} ({}): {}, {}", group.model, group.command, counted(group.nodes, "node"),
                                counted(group.gpus, "GPU"))};
    Table phases{"lrrrrr", {"", "min", "median", "p90", "p99", "max"}};
    for (const PhaseSpread& one : group.phases) {
      phases.rows.push_back({{phase_label(one.phase), format_duration(one.min), format_duration(one.median),
                              format_duration(one.p90), format_duration(one.p99), format_duration(one.max)}});
    }
    Table outliers{"prlrr", {"outlier", "GPU", "phase", "time", "typical"}};
    for (const Outlier& one : group.outliers) {
      outliers.rows.push_back({{one.node, std::to_string(one.gpu), phase_label(one.phase),
                                format_duration(one.time), format_duration(one.typical)}});
    }
    add_table(section, phases);
    add_table(section, outliers, 30);
    if (group.phases.empty()) {
      section.blocks.emplace_back(Paragraph{"These reports have no times."});
    }
    document.sections.push_back(std::move(section));
  }
  Table counts{"llrp", {"finding", "severity", "nodes", "such as"}};
  for (const FindingCount& count : report.fleet->findings) {
    counts.rows.push_back({{count.code, std::string(name_of(count.severity)), std::to_string(count.nodes),
                            count.examples.empty() ? "" : count.examples.front()}});
  }
  add_table(document.sections.emplace_back(Section{"Findings on the nodes"}), counts);
  Table skipped{"pl", {"report", "why"}};
  for (const Unreadable& input : report.unreadable) {
    skipped.rows.push_back({{input.path, input.reason.substr(0, input.reason.find(':'))}});
  }
  add_table(document.sections.emplace_back(Section{"Skipped"}), skipped, 50);
}

}  // namespace gpuprobe

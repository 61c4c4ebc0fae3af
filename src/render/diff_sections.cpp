#include "gpuprobe/render/sections.hpp"

namespace gpuprobe::render {
namespace {

std::string change_cell(const TimeChange& change) {
  const Comparison& time = change.time;
  const double share = time.before > Millis{} ? time.after / time.before - 1 : 0;
  if (time.change == Change::inconclusive) {
    const double percent = std::abs(share) < 0.005 ? 0 : share * 100;
    return change.single_sample ? fmt::format("{:+.0f}% in one sample", percent) : "inconclusive";
  }
  return std::string(name_of(time.change)) +
         (time.before > Millis{} ? fmt::format(" by {:.0f}%", std::abs(share) * 100) : "");
}

Table cause_change_table(const Diff& diff) {
  Table table{{text_column(""), path_column(""), number_column("before"), number_column("after")}};
  for (const CauseChange& change : diff.causes) {
    table.rows.push_back(
        {{change.group, change.name, format_duration(change.before), format_duration(change.after)}});
  }
  return table;
}

void add_changes(Document& document, const char* title, const std::vector<FactChange>& changes) {
  Table table{{path_column(""), path_column("before"), path_column("after")}};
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
  for (const TimeChange& change : diff.times) {
    Table& table = tables
                       .try_emplace(change.subject, Table{{text_column(change.subject),
                                                           number_column("before"), number_column("after"),
                                                           number_column("noise"), text_column("change")}})
                       .first->second;
    table.rows.push_back(
        {{phase_label(change.phase), format_duration(change.time.before), format_duration(change.time.after),
          change.single_sample ? "unknown" : "±" + format_duration(change.time.noise), change_cell(change)}});
  }
  Section times{fmt::format("From {} to {}", diff.before, diff.after)};
  for (auto& [subject, table] : tables) {
    add_table(times, std::move(table));
  }
  add_table(document.sections.emplace_back(Section{"Changes in causes"}), cause_change_table(diff));
  document.sections.push_back(std::move(times));
  add_changes(document, "Changes in setup", diff.setup);
  add_changes(document, "Changes in files", diff.files);
  add_changes(document, "Changes in findings", diff.findings);
}

}  // namespace gpuprobe::render

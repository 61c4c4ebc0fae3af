#include "gpuprobe/render/sections.hpp"

namespace gpuprobe::render {
namespace {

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
  for (const auto& [subject, phase, time] : diff.times) {
    Table& table =
        tables
            .emplace(subject, Table{{text_column(subject), number_column("before"), number_column("after"),
                                     number_column("noise"), text_column("change")}})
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

}  // namespace gpuprobe::render

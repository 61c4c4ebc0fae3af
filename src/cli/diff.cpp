#include "gpuprobe/compare/diff.hpp"

#include "gpuprobe/cli/reporting.hpp"
#include "gpuprobe/report/load.hpp"
#include "gpuprobe/util/input.hpp"

namespace gpuprobe::cli {
namespace {

double parse_percent(const std::string& text) {
  std::string_view number = text;
  if (number.ends_with('%')) {
    number.remove_suffix(1);
  }
  number = trim(number);
  const char* end = number.data() + number.size();
  double percent = -1;
  const bool all_read = std::from_chars(number.data(), end, percent).ptr == end;
  if (!all_read || !std::isfinite(percent) || percent < 0) {
    throw Error("--fail-on-regression takes a percentage such as 10 or 2.5%, not '{}'", text);
  }
  return percent;
}

/// A verdict that was left out could be the regression, so it must not pass the gate.
void require_known_verdicts(const report::SavedReport& saved, const std::string& path) {
  for (const report::PassedOver& note : saved.passed_over) {
    if (!note.read_as && note.where.starts_with("/files/")) {
      throw Error("--fail-on-regression cannot judge '{}' at {} in {}; use a newer gpuprobe", note.value,
                  note.where, input_name(path));
    }
  }
}

class DiffCommand : public Subcommand {
 public:
  explicit DiffCommand(CLI::App& app) : reporting_(app) {
    describe_command(app, "Compare two reports: times, files, findings and setup",
                     {"diff before.json after.json", "diff main.json branch.json --fail-on-regression 10%"});
    app.add_option("BEFORE", before_, "The earlier report")->type_name("")->required();
    app.add_option("AFTER", after_, "The later report")->type_name("")->required();
    app.add_option_function<std::string>(
           "--fail-on-regression", [this](const std::string& text) { threshold_ = parse_percent(text); },
           "Exit status 1 if a time grew by more than this and more than noise")
        ->type_name("PERCENT")
        ->group("Gate");
  }

  int run(const Strings& command_line) override {
    report::Report report = reporting_.begin(command_line, {before_, after_});
    report::Report before = report::load_report(before_);
    report::SavedReport after = report::load_saved_report(after_);
    if (threshold_) {
      require_known_verdicts(after, after_);
    }
    reporting_.admit_inputs(before, after.report);
    report::Diff& diff = report.diff.emplace(compare::compare_reports(before, after.report));
    diff.before = input_name(before_);
    diff.after = input_name(after_);
    diff.threshold_percent = threshold_;
    return reporting_.finish(report);
  }

 private:
  Reporting reporting_;
  std::string before_;
  std::string after_;
  std::optional<double> threshold_;
};

}  // namespace

SubcommandPointer make_diff(CLI::App& app) { return std::make_unique<DiffCommand>(app); }

}  // namespace gpuprobe::cli

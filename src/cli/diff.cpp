#include "gpuprobe/compare/diff.hpp"

#include "gpuprobe/cli/reporting.hpp"
#include "gpuprobe/report/load.hpp"
#include "gpuprobe/util/input.hpp"

namespace gpuprobe::cli {
namespace {

double parse_percent(const std::string& text) {
  const std::string_view number =
      trim(std::string_view(text).substr(0, text.size() - (text.ends_with('%') ? 1 : 0)));
  double percent = -1;
  if (std::from_chars(number.data(), number.data() + number.size(), percent).ptr !=
          number.data() + number.size() ||
      !std::isfinite(percent) || percent < 0) {
    throw Error("--fail-on-regression takes a percentage such as 10 or 2.5%, not '{}'", text);
  }
  return percent;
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
    report::Report after = report::load_report(after_);
    reporting_.redact_input(before);
    reporting_.redact_input(after);
    report::Diff& diff = report.diff.emplace(compare::compare_reports(before, after));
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

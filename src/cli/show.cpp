#include "gpuprobe/cli/outputs.hpp"
#include "gpuprobe/diagnose/diagnose.hpp"
#include "gpuprobe/report/load.hpp"

namespace gpuprobe::cli {
namespace {

class ShowCommand : public Subcommand {
 public:
  explicit ShowCommand(CLI::App& app) : outputs_(app) {
    describe_command(
        app, "Render a saved report in any format",
        {"show report.json", "show report.json --markdown -", "show ticket.txt --html report.html"});
    app.add_option("REPORT", path_, "A JSON report, also gzipped or inside a log or a ticket; - for stdin")
        ->type_name("")
        ->required();
  }

  int run(const Strings& /*command_line*/) override {
    outputs_.check({path_});
    const report::SavedReport saved = report::load_saved_report(path_);
    // A report of another format keeps exactly its own keys.
    const bool other_format = saved.report.schema_version != report::report_format;
    outputs_.write(saved.report, saved.report, STDOUT_FILENO, other_format ? &saved.json : nullptr);
    return diagnose::exit_status::fine;
  }

 private:
  Outputs outputs_;
  std::string path_;
};

}  // namespace

SubcommandPointer make_show(CLI::App& app) { return std::make_unique<ShowCommand>(app); }

}  // namespace gpuprobe::cli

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
    std::string saved;
    const report::Report report = report::load_report(path_, &saved);
    // A report of another format keeps exactly its own keys.
    outputs_.write(report, STDOUT_FILENO, report.schema_version != report::report_format ? &saved : nullptr);
    return diagnose::exit_status::fine;
  }

 private:
  Outputs outputs_;
  std::string path_;
};

}  // namespace

SubcommandPointer make_show(CLI::App& app) { return std::make_unique<ShowCommand>(app); }

}  // namespace gpuprobe::cli

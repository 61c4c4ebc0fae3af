#include "gpuprobe/cli/outputs.hpp"
#include "gpuprobe/diagnose/diagnose.hpp"
#include "gpuprobe/report/load.hpp"

namespace gpuprobe {
namespace {

class ShowCommand : public Command {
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
    const Report report = load_report(path_, &saved);
    // A newer gpuprobe's keys survive only in the text.
    outputs_.write(report, STDOUT_FILENO, report.schema_version > report_format ? &saved : nullptr);
    return exit_status::fine;
  }

 private:
  Outputs outputs_;
  std::string path_;
};

}  // namespace

CommandPointer make_show(CLI::App& app) { return std::make_unique<ShowCommand>(app); }

}  // namespace gpuprobe

#include "gpuprobe/compare/fleet.hpp"

#include "gpuprobe/cli/reporting.hpp"
#include "gpuprobe/compare/gather.hpp"

namespace gpuprobe::cli {
namespace {

class FleetCommand : public Subcommand {
 public:
  explicit FleetCommand(CLI::App& app) : reporting_(app) {
    describe_command(app, "Find the odd nodes among many reports",
                     {"fleet reports/", "fleet reports/ --prometheus gpuprobe.prom",
                      "fleet - --csv fleet.csv < all-nodes.log"});
    app.add_option("REPORT", paths_, "Reports, or directories of them; - or nothing for stdin")
        ->type_name("");
  }

  int run(const Strings& command_line) override {
    report::Report report = reporting_.begin(command_line, paths_);
    compare::FleetCensus census;
    report.unreadable = compare::gather_reports(
        paths_.empty() ? Strings{"-"} : paths_, [&](report::Report& node, const std::string& source) {
          // An earlier summary may lie in the same directory, and is no node.
          if (node.command != report::Command::fleet && node.command != report::Command::diff) {
            reporting_.redact_input(node);
            census.add(node, source);
          }
        });
    report.fleet = census.result();
    return reporting_.finish(report);
  }

 private:
  Reporting reporting_;
  Strings paths_;
};

}  // namespace

SubcommandPointer make_fleet(CLI::App& app) { return std::make_unique<FleetCommand>(app); }

}  // namespace gpuprobe::cli

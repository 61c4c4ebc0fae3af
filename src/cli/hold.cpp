#include "gpuprobe/cli/options.hpp"
#include "gpuprobe/diagnose/diagnose.hpp"
#include "gpuprobe/diagnose/rules.hpp"

namespace gpuprobe::cli {
namespace {

class HoldCommand : public Subcommand {
 public:
  explicit HoldCommand(CLI::App& app) : gpus_(app) {
    describe_command(app, "Keep an idle context on GPUs until stopped, so that other programs start faster",
                     {"hold --gpu 0 &"});
  }

  int run(const Strings& /*command_line*/) override {
    report::Report report;
    probe::describe_machine().copy_to(report);
    probe::Bench bench(report, gpus_.parsed());
    bench.discover();
    std::vector<std::unique_ptr<probe::WorkerProcess>> holders;
    for (const probe::Seat& seat : bench.seats()) {
      holders.push_back(bench.hold(seat));
    }
    bench.progress().clear();
    if (report.failures.empty()) {
      log_line(fmt::format("holding {} open until stopped", counted(holders.size(), "GPU")));
    }
    while (report.failures.empty()) {
      for (std::size_t at = 0; at < holders.size(); ++at) {
        probe::WorkerProcess::await_any({holders[at].get()});
        for (const worker::Event& event : holders[at]->take_events()) {
          bench.record(bench.seats()[at], event.failure.value_or(report::Failure()));
        }
      }
    }
    log_line(fmt::format("cannot hold the GPU open: {}; `gpuprobe init` says more",
                         diagnose::explain_failure(report, report.failures.front()).summary));
    return diagnose::exit_status::not_measured;
  }

 private:
  GpuOptions gpus_;
};

}  // namespace

SubcommandPointer make_hold(CLI::App& app) { return std::make_unique<HoldCommand>(app); }

}  // namespace gpuprobe::cli

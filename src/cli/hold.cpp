#include "gpuprobe/cli/options.hpp"
#include "gpuprobe/diagnose/diagnose.hpp"
#include "gpuprobe/diagnose/rules.hpp"

namespace gpuprobe {
namespace {

class HoldCommand : public Command {
 public:
  explicit HoldCommand(CLI::App& app) : gpus_(app) {
    describe_command(app, "Keep an idle context on GPUs until stopped, so that other programs start faster",
                     {"hold --gpu 0 &"});
  }

  int run(const Strings& /*command_line*/) override {
    Report report;
    describe_machine(report);
    Bench bench(report, gpus_.parsed());
    bench.discover();
    std::vector<std::unique_ptr<WorkerProcess>> holders;
    for (const Seat& seat : bench.seats()) {
      holders.push_back(bench.hold(seat));
    }
    bench.progress().clear();
    if (report.failures.empty()) {
      log_line(fmt::format("holding {} open until stopped", counted(holders.size(), "GPU")));
    }
    while (report.failures.empty()) {
      for (std::size_t at = 0; at < holders.size(); ++at) {
        WorkerProcess::await_any({holders[at].get()});
        for (const Event& event : holders[at]->take_events()) {
          bench.record(bench.seats()[at], event.failure.value_or(Failure()));
        }
      }
    }
    log_line(fmt::format("cannot hold the GPU open: {}; `gpuprobe init` says more",
                         explain_failure(report, report.failures.front()).summary));
    return exit_status::not_measured;
  }

 private:
  GpuOptions gpus_;
};

}  // namespace

CommandPointer make_hold(CLI::App& app) { return std::make_unique<HoldCommand>(app); }

}  // namespace gpuprobe

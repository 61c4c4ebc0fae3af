#include "gpuprobe/cli/machine_facts.hpp"
#include "gpuprobe/cli/options.hpp"
#include "gpuprobe/diagnose/diagnose.hpp"
#include "gpuprobe/diagnose/rules.hpp"

namespace gpuprobe::cli {
namespace {

/// Holds the GPUs open. Returns only if one of them cannot be held, or no longer is.
report::Failure hold_until_failure(probe::WorkerLauncher& launcher,
                                   const std::vector<probe::SelectedGpu>& gpus) {
  probe::Failures failures;
  std::vector<probe::Holder> holders;
  for (const probe::SelectedGpu& gpu : gpus) {
    holders.push_back(launcher.hold(gpu));
    probe::add_failure(failures, gpu, holders.back().failure);
  }
  launcher.progress().clear();
  if (failures.empty()) {
    log_line(fmt::format("holding {} open until stopped", counted(holders.size(), "GPU")));
  }
  while (failures.empty()) {
    for (std::size_t at = 0; at < holders.size(); ++at) {
      probe::WorkerProcess& process = *holders[at].process;
      probe::WorkerProcess::await_any({&process});
      // A worker that holds a GPU is silent, so any event means that it has ended.
      for (const worker::Event& event : process.take_events()) {
        probe::add_failure(failures, gpus[at], event.failure.value_or(report::Failure()));
      }
    }
  }
  return failures.front();
}

std::string cause_of(const report::Failure& failure, const probe::Machine& machine,
                     const probe::GpuInventory& inventory) {
  report::Report facts;
  add_machine(facts, machine);
  add_inventory(facts, inventory);
  return diagnose::explain_failure(facts, failure).summary;
}

class HoldCommand : public Subcommand {
 public:
  explicit HoldCommand(CLI::App& app) : gpus_(app) {
    describe_command(app, "Keep an idle context on GPUs until stopped, so that other programs start faster",
                     {"hold --gpu 0 &"});
  }

  int run(const Strings& /*command_line*/) override {
    const probe::Machine machine = probe::describe_machine();
    const GpuChoice choice = gpus_.parsed();
    probe::WorkerLauncher launcher(choice.timeout);
    const probe::GpuInventory inventory = probe::discover_gpus(launcher, machine.driver, choice.selectors);
    const report::Failure failure =
        inventory.failure ? *inventory.failure : hold_until_failure(launcher, inventory.gpus);
    launcher.progress().clear();
    log_line(fmt::format("cannot hold the GPU open: {}; `gpuprobe init` says more",
                         cause_of(failure, machine, inventory)));
    return diagnose::exit_status::not_measured;
  }

 private:
  GpuOptions gpus_;
};

}  // namespace

SubcommandPointer make_hold(CLI::App& app) { return std::make_unique<HoldCommand>(app); }

}  // namespace gpuprobe::cli

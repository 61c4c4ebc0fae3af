#include "gpuprobe/cli/machine_facts.hpp"

#include "gpuprobe/cuda/variables.hpp"

namespace gpuprobe::cli {

void add_machine(report::Report& report, const probe::Machine& machine) {
  report.host = machine.host;
  report.environment = machine.environment;
  report.misspelt_variables = cuda::misspelt_variables(machine.environment);
  report.driver = machine.driver;
  report.cache = machine.cache;
}

void add_inventory(report::Report& report, const probe::GpuInventory& inventory) {
  report.driver = inventory.driver;
  report.visible_gpus = inventory.visible_gpus;
  for (const probe::SelectedGpu& gpu : inventory.gpus) {
    report.gpus.push_back(gpu.facts);
  }
  if (inventory.failure) {
    report.failures.push_back(*inventory.failure);
  }
}

}  // namespace gpuprobe::cli

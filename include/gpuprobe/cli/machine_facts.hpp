// Puts what probe has found out about this machine into a report.
#pragma once

#include "gpuprobe/probe/discovery.hpp"
#include "gpuprobe/probe/machine.hpp"
#include "gpuprobe/report/report.hpp"

namespace gpuprobe::cli {

void add_machine(report::Report& report, const probe::Machine& machine);
/// Adds the driver, and the GPUs or the reason why there are none.
void add_inventory(report::Report& report, const probe::GpuInventory& inventory);

}  // namespace gpuprobe::cli

#pragma once

#include "gpuprobe/probe/bench.hpp"

namespace gpuprobe::probe {

/// Gives a traced command's contexts the size of an empty one, which a worker measures on each GPU model. The
/// driver cannot tell one process's share. This takes a moment, so it is done only where contexts may be
/// wasted.
void estimate_context_sizes(report::Report& report);

}  // namespace gpuprobe::probe

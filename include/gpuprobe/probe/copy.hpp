#pragma once

#include "gpuprobe/probe/bench.hpp"

namespace gpuprobe::probe {

/// Times transfers of the given sizes, in rising order, on each GPU.
void measure_copies(Bench& bench, const std::vector<std::uint64_t>& sizes);

}  // namespace gpuprobe::probe

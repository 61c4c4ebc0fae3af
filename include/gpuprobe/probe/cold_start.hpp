#pragma once

#include "gpuprobe/probe/bench.hpp"

namespace gpuprobe::probe {

struct ColdStartOptions {
  int runs = 4;
  std::optional<std::string> runtime;
};

/// Discovers the GPUs and times every phase on each.
void measure_cold_start(Bench& bench, const ColdStartOptions& options);

/// Sets the GPU's context memory from a worker that had made one context and nothing else.
void note_context_memory(Bench& bench, const Seat& seat, const Outcome& outcome);

}  // namespace gpuprobe::probe

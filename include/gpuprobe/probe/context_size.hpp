// How much GPU memory a context takes. The driver tells only what a whole GPU holds, not one process's share.
#pragma once

#include <map>

#include "gpuprobe/probe/worker_launcher.hpp"

namespace gpuprobe::probe {

struct ContextSize {
  std::uint64_t bytes = 0;
  report::Basis basis = report::Basis::estimated;
};

/// The size of a GPU's newest context, given all the memory that is in use there now. Nothing where what
/// other processes hold cannot be told from it.
std::optional<ContextSize> context_size(const SelectedGpu& gpu, std::optional<std::uint64_t> used_bytes);

/// The size of an empty context for a program with this environment, by `Gpu::index`; a GPU where it could
/// not be measured is left out. This makes a context on one GPU of each model, which takes a moment.
std::map<int, std::uint64_t> empty_context_sizes(const std::vector<report::Gpu>& gpus,
                                                 const Environment& environment);

}  // namespace gpuprobe::probe

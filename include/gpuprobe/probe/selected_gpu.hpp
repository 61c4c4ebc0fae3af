#pragma once

#include "gpuprobe/binary/selection.hpp"
#include "gpuprobe/report/gpu.hpp"
#include "gpuprobe/report/machine.hpp"
#include "gpuprobe/util/environment.hpp"

namespace gpuprobe::probe {

/// A GPU to measure, and how a worker reaches it.
struct SelectedGpu {
  report::Gpu facts;
  /// The physical GPU that it is, or is a MIG instance of, if NVML lists that.
  std::optional<report::Board> board;
  /// What decides which images load on it, by this process's environment.
  binary::LoadConditions conditions;
  /// CUDA's number for it in a worker that has `environment`.
  int ordinal = 0;
  EnvironmentChanges environment;
};

using Failures = std::vector<report::Failure>;

/// Adds the failure, if there is one, as one of that GPU.
void add_failure(Failures& failures, const SelectedGpu& gpu, std::optional<report::Failure> failure);

/// The first GPU of each model that has not failed. A file that did not load is no failure of its GPU.
std::vector<SelectedGpu> one_per_model(const std::vector<SelectedGpu>& gpus, const Failures& failures);

/// The board with the GPU's PCI address.
std::optional<report::Board> board_of(const report::Gpu& gpu, const std::vector<report::Board>& boards);

}  // namespace gpuprobe::probe

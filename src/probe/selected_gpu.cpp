#include "gpuprobe/probe/selected_gpu.hpp"

#include <set>

#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::probe {

void add_failure(Failures& failures, const SelectedGpu& gpu, std::optional<report::Failure> failure) {
  if (failure) {
    failure->gpu = gpu.facts.index;
    failures.push_back(std::move(*failure));
  }
}

std::vector<SelectedGpu> one_per_model(const std::vector<SelectedGpu>& gpus, const Failures& failures) {
  std::set<std::string> models;
  std::vector<SelectedGpu> distinct;
  for (const SelectedGpu& gpu : gpus) {
    const bool failed = any_where(failures, [&](const report::Failure& failure) {
      return failure.gpu == gpu.facts.index && !failure.file;
    });
    if (!failed && !models.contains(gpu.facts.name)) {
      models.insert(gpu.facts.name);
      distinct.push_back(gpu);
    }
  }
  return distinct;
}

std::optional<report::Board> board_of(const report::Gpu& gpu, const std::vector<report::Board>& boards) {
  const report::Board* board =
      first_where(boards, [&](const report::Board& one) { return one.pci_bus_id == gpu.pci_bus_id; });
  return board != nullptr ? std::optional(*board) : std::nullopt;
}

}  // namespace gpuprobe::probe

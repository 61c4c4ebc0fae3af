#include "gpuprobe/probe/context_size.hpp"

namespace gpuprobe::probe {
namespace {

std::optional<ContextSize> measure_empty_context(const report::Gpu& facts, const Environment& environment) {
  WorkerLauncher launcher(Seconds(15));
  launcher.set_activity("measuring an empty context");
  const auto boards = launcher.run({.task = worker::Task::inventory}).last(&worker::Event::boards);
  const SelectedGpu gpu{.facts = facts,
                        .board = boards ? board_of(facts, *boards) : std::nullopt,
                        .environment = {{"CUDA_VISIBLE_DEVICES", facts.uuid},
                                        {"CUDA_DEVICE_MAX_CONNECTIONS",
                                         get_variable(environment, "CUDA_DEVICE_MAX_CONNECTIONS")}}};
  const Outcome outcome = launcher.run_on(gpu, {.task = worker::Task::trial});
  return context_size(gpu, outcome.last(&worker::Event::used_memory));
}

}  // namespace

std::optional<ContextSize> context_size(const SelectedGpu& gpu, std::optional<std::uint64_t> used_bytes) {
  constexpr std::uint64_t larger_than_any_context = 2 * GiB;
  // NVML's figures are for a whole board, and say nothing about one of its MIG instances.
  const report::Board board = gpu.board && !gpu.facts.mig ? *gpu.board : report::Board();
  const std::uint64_t others = board.used_memory_bytes.value_or(0);
  if (!used_bytes || *used_bytes <= others) {
    return std::nullopt;
  }
  const bool alone = board.process_count == 0;
  if (!alone && !board.used_memory_bytes && *used_bytes >= larger_than_any_context) {
    return std::nullopt;
  }
  return ContextSize{.bytes = *used_bytes - others,
                     .basis = alone ? report::Basis::measured : report::Basis::estimated};
}

std::map<int, std::uint64_t> empty_context_sizes(const std::vector<report::Gpu>& gpus,
                                                 const Environment& environment) {
  std::map<std::string, std::optional<ContextSize>> by_model;
  std::map<int, std::uint64_t> sizes;
  for (const report::Gpu& gpu : gpus) {
    if (!by_model.contains(gpu.name)) {
      by_model[gpu.name] = measure_empty_context(gpu, environment);
    }
    if (const auto& size = by_model[gpu.name]) {
      sizes[gpu.index] = size->bytes;
    }
  }
  return sizes;
}

}  // namespace gpuprobe::probe

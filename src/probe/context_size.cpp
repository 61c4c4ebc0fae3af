#include "gpuprobe/probe/context_size.hpp"

#include "gpuprobe/probe/cold_start.hpp"
#include "gpuprobe/report/lookup.hpp"

namespace gpuprobe::probe {
namespace {

std::optional<std::uint64_t> empty_context_size(const report::Gpu& gpu, const report::Report& traced) {
  report::Report scratch{.gpus = {gpu}};
  Bench bench(scratch, {.timeout = Seconds(15)});
  bench.set_activity("measuring an empty context");
  scratch.driver.emplace().boards = bench.try_run({}, {.task = worker::Task::inventory})
                                        .last(&worker::Event::boards)
                                        .value_or(std::vector<report::Board>());
  const Seat seat{
      gpu.index,
      0,
      {{"CUDA_VISIBLE_DEVICES", gpu.uuid},
       {"CUDA_DEVICE_MAX_CONNECTIONS", get_variable(traced.environment, "CUDA_DEVICE_MAX_CONNECTIONS")}}};
  note_context_memory(bench, seat, bench.try_run(seat, {.task = worker::Task::trial}));
  return scratch.gpus.front().context_memory_bytes;
}

}  // namespace

void estimate_context_sizes(report::Report& report) {
  if (!report.run || report.run->starts.empty()) {
    return;
  }
  const auto& contexts = report.run->starts.front().contexts;
  if (contexts.size() < 2 &&
      first_where(contexts, [](const report::Context& context) { return !context.used; }) == nullptr) {
    return;
  }
  std::map<std::string, std::optional<std::uint64_t>> by_model;
  for (report::Gpu& gpu : report.gpus) {
    if (!by_model.contains(gpu.name)) {
      by_model[gpu.name] = empty_context_size(gpu, report);
    }
    gpu.context_memory_bytes = by_model[gpu.name];
    gpu.context_memory_basis =
        gpu.context_memory_bytes ? std::optional(report::Basis::estimated) : std::nullopt;
  }
  for (report::Start& start : report.run->starts) {
    for (report::Context& context : start.contexts) {
      context.memory_bytes = report::find_gpu(report, context.gpu)->context_memory_bytes;
    }
  }
}

}  // namespace gpuprobe::probe

#include "gpuprobe/probe/cold_start.hpp"

#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/report/phases.hpp"

namespace gpuprobe::probe {
namespace {

void record_phases(report::Gpu& gpu, const Outcome& outcome) {
  for (const worker::Event& event : outcome.events) {
    if (event.kind == worker::Event::Kind::end) {
      report::add_sample(gpu, event.phase, event.time);
    } else if (event.kind == worker::Event::Kind::skip) {
      report::mark_skipped(gpu, event.phase, event.text);
    } else if (event.allocation) {
      gpu.allocations.push_back(*event.allocation);
    }
  }
  if (auto rest = outcome.time_of(report::Phase::cold_start)) {
    for (const report::Phase part : report::cold_start_parts) {
      *rest -= outcome.time_of(part).value_or(Millis{});
    }
    report::add_sample(gpu, report::Phase::unattributed, *rest);
  }
}

/// Returns false if the GPU failed.
bool finish_run(Bench& bench, const Seat& seat, worker::Request request, const EnvironmentChanges& cache,
                const Outcome& outcome) {
  record_phases(bench.gpu(seat), outcome);
  note_context_memory(bench, seat, outcome);
  if (outcome.failure) {
    bench.record(seat, *outcome.failure);
    return false;
  }
  request.task = worker::Task::bare_runtime;
  const Outcome bare = bench.run(seat, request, cache);
  record_phases(bench.gpu(seat), bare);
  if (auto runtime = bare.last(&worker::Event::runtime)) {
    bench.report().runtime = std::move(runtime);
  }
  return !bare.failure;
}

void time_init_with_one_gpu(Bench& bench, int runs) {
  const auto seats = bench.seats_by_model();
  if (bench.report().visible_gpus <= 1 || seats.empty()) {
    return;
  }
  bench.set_activity("one GPU visible");
  report::Gpu& gpu = bench.gpu(seats.front());
  for (int run = 0; run < runs; ++run) {
    const Outcome outcome =
        bench.try_run({}, {.task = worker::Task::list}, {{"CUDA_VISIBLE_DEVICES", gpu.uuid}});
    if (const auto time = outcome.time_of(report::Phase::driver_init)) {
      report::add_sample(gpu, report::Phase::driver_init_one_gpu, *time);
    }
  }
}

}  // namespace

void note_context_memory(Bench& bench, const Seat& seat, const Outcome& outcome) {
  report::Gpu& gpu = bench.gpu(seat);
  const auto used = outcome.last(&worker::Event::used_memory);
  const report::Board* board = gpu.mig ? nullptr : report::find_board(bench.report(), gpu);
  const std::uint64_t others = board != nullptr ? board->used_memory_bytes.value_or(0) : 0;
  // The driver tells only what the whole GPU holds, so the rest must be known to be a context's own.
  const bool alone = board != nullptr && board->process_count == 0;
  const bool accounted = alone || (board != nullptr && board->used_memory_bytes) || used < 2 * GiB;
  if (used && *used > others && accounted) {
    gpu.context_memory_bytes = *used - others;
    gpu.context_memory_basis = alone ? report::Basis::measured : report::Basis::estimated;
  }
}

void measure_cold_start(Bench& bench, const ColdStartOptions& options) {
  const auto request_for = [&](int run) {
    return worker::Request{
        .task = worker::Task::cold_start,
        .runtime = options.runtime ? std::optional(worker::encode_path(*options.runtime)) : std::nullopt,
        .thorough = run == options.runs - 1};
  };
  // Nothing may touch the driver before the first sample, so that worker also lists the GPUs.
  worker::Request opening = request_for(0);
  if (!bench.options().selectors.empty()) {
    opening.selector = worker::encode_path(bench.options().selectors.front());
  }
  const EnvironmentChanges first_cache = bench.private_cache();
  const Outcome first = bench.try_run({}, opening, first_cache);
  bench.discover(first);

  for (const Seat& seat : bench.seats()) {
    for (int run = 0; run < options.runs; ++run) {
      bench.set_activity(
          fmt::format("{}, run {} of {}", report::gpu_label(seat.index), run + 1, options.runs));
      const bool made = run == 0 && &seat == &bench.seats().front() && seat.environment.empty();
      const EnvironmentChanges cache = made ? first_cache : bench.private_cache();
      if (!finish_run(bench, seat, request_for(run), cache,
                      made ? first : bench.try_run(seat, request_for(run), cache))) {
        break;
      }
    }
  }
  time_init_with_one_gpu(bench, options.runs);
}

}  // namespace gpuprobe::probe

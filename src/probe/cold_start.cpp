#include "gpuprobe/probe/cold_start.hpp"

#include "gpuprobe/probe/context_size.hpp"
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

worker::Request cold_start_request(const ColdStartOptions& options, int run) {
  worker::Request request{.task = worker::Task::cold_start, .thorough = run == options.runs - 1};
  if (options.runtime) {
    request.runtime = worker::encode_path(*options.runtime);
  }
  return request;
}

/// A run's first worker, which starts CUDA through the driver, and the cache that it had.
struct DriverStart {
  EnvironmentChanges cache;
  Outcome outcome;
};

/// Times the runs on one GPU, up to its first failure. `opening` stands in for the first run's first worker.
void time_gpu(WorkerLauncher& launcher, const SelectedGpu& gpu, const ColdStartOptions& options,
              const DriverStart* opening, ColdStarts& result) {
  report::Gpu& timed = result.gpus.emplace_back(gpu.facts);
  for (int run = 0; run < options.runs; ++run) {
    launcher.set_activity(
        fmt::format("{}, run {} of {}", report::gpu_label(timed.index), run + 1, options.runs));
    worker::Request request = cold_start_request(options, run);
    DriverStart start;
    if (run == 0 && opening != nullptr) {
      start = *opening;
    } else {
      start.cache = launcher.private_cache();
      start.outcome = launcher.run_on(gpu, request, start.cache);
    }
    record_phases(timed, start.outcome);
    if (const auto size = context_size(gpu, start.outcome.last(&worker::Event::used_memory))) {
      timed.context_memory_bytes = size->bytes;
      timed.context_memory_basis = size->basis;
    }
    if (start.outcome.failure) {
      add_failure(result.failures, gpu, start.outcome.failure);
      return;
    }

    request.task = worker::Task::bare_runtime;
    const Outcome bare = launcher.run_on(gpu, request, start.cache);
    record_phases(timed, bare);
    if (auto runtime = bare.last(&worker::Event::runtime)) {
      result.runtime = std::move(runtime);
    }
    if (bare.failure) {
      add_failure(result.failures, gpu, bare.failure);
      return;
    }
  }
}

void time_init_with_one_gpu(WorkerLauncher& launcher, int runs, ColdStarts& result) {
  const std::vector<SelectedGpu> working = one_per_model(result.inventory.gpus, result.failures);
  if (result.inventory.visible_gpus <= 1 || working.empty()) {
    return;
  }
  launcher.set_activity("one GPU visible");
  report::Gpu& gpu = *first_where(
      result.gpus, [&](const report::Gpu& one) { return one.index == working.front().facts.index; });
  for (int run = 0; run < runs; ++run) {
    const Outcome outcome = launcher.run({.task = worker::Task::list}, {{"CUDA_VISIBLE_DEVICES", gpu.uuid}});
    if (const auto time = outcome.time_of(report::Phase::driver_init)) {
      report::add_sample(gpu, report::Phase::driver_init_one_gpu, *time);
    }
  }
}

}  // namespace

ColdStarts measure_cold_starts(WorkerLauncher& launcher, const report::Driver& driver,
                               const Strings& selectors, const ColdStartOptions& options) {
  worker::Request request = cold_start_request(options, 0);
  if (!selectors.empty()) {
    request.selector = worker::encode_path(selectors.front());
  }
  DriverStart opening{.cache = launcher.private_cache()};
  opening.outcome = launcher.run(request, opening.cache);

  ColdStarts result{.inventory = discover_gpus(launcher, driver, selectors, opening.outcome)};
  for (const SelectedGpu& gpu : result.inventory.gpus) {
    // The opening worker ran on the first selected GPU, unless that is a MIG instance that CUDA did not list.
    const bool had_opening = result.gpus.empty() && gpu.environment.empty();
    time_gpu(launcher, gpu, options, had_opening ? &opening : nullptr, result);
  }
  time_init_with_one_gpu(launcher, options.runs, result);
  return result;
}

}  // namespace gpuprobe::probe

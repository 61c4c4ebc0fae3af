#include "gpuprobe/probe/worker_launcher.hpp"

#include "gpuprobe/cuda/variables.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::probe {
namespace {

const worker::Event* find_event(const std::vector<worker::Event>& events, worker::Event::Kind kind,
                                report::Phase phase) {
  return first_where(events,
                     [&](const worker::Event& event) { return event.kind == kind && event.phase == phase; });
}

}  // namespace

std::optional<Millis> Outcome::time_of(report::Phase phase) const {
  const worker::Event* event = find_event(events, worker::Event::Kind::end, phase);
  return event != nullptr ? std::optional(event->time) : std::nullopt;
}

std::optional<std::string> Outcome::skip_reason(report::Phase phase) const {
  const worker::Event* event = find_event(events, worker::Event::Kind::skip, phase);
  return event != nullptr ? std::optional(event->text) : std::nullopt;
}

std::unique_ptr<WorkerProcess> WorkerLauncher::start(const SelectedGpu& gpu, worker::Request request,
                                                     EnvironmentChanges environment) const {
  throw_if_interrupted();
  request.device = environment.contains("CUDA_VISIBLE_DEVICES") ? 0 : gpu.ordinal;
  environment.insert(gpu.environment.begin(), gpu.environment.end());
  return std::make_unique<WorkerProcess>(request, environment, timeout_);
}

Outcome WorkerLauncher::follow(WorkerProcess& worker) {
  Outcome outcome;
  std::string running;
  while (!worker.ended() &&
         (outcome.events.empty() || outcome.events.back().kind != worker::Event::Kind::ready)) {
    WorkerProcess::await_any({&worker});
    for (worker::Event& event : worker.take_events()) {
      if (event.kind == worker::Event::Kind::begin) {
        running = ": " + report::phase_label(event.phase);
      }
      outcome.events.push_back(std::move(event));
    }
    progress_.show(activity_ + running);
  }
  outcome.failure = outcome.last(&worker::Event::failure);
  return outcome;
}

Outcome WorkerLauncher::run(worker::Request request, EnvironmentChanges environment) {
  return run_on(SelectedGpu(), std::move(request), std::move(environment));
}

Outcome WorkerLauncher::run_on(const SelectedGpu& gpu, worker::Request request,
                               EnvironmentChanges environment) {
  return follow(*start(gpu, std::move(request), std::move(environment)));
}

Holder WorkerLauncher::hold(const SelectedGpu& gpu) {
  auto process = start(gpu, {.task = worker::Task::hold}, {{"CUDA_DEVICE_MAX_CONNECTIONS", "1"}});
  const Outcome outcome = follow(*process);
  if (outcome.failure) {
    return {.failure = outcome.failure};
  }
  return {.process = std::move(process)};
}

EnvironmentChanges WorkerLauncher::private_cache() {
  EnvironmentChanges changes = cuda::using_cache(scratch_directory());
  for (const char* name :
       {"CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT", "CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT"}) {
    changes[name] = std::nullopt;
  }
  return changes;
}

}  // namespace gpuprobe::probe

#include "gpuprobe/probe/bench.hpp"

#include <set>

#include "gpuprobe/cuda/variables.hpp"
#include "gpuprobe/host/host.hpp"
#include "gpuprobe/host/jit_cache.hpp"
#include "gpuprobe/host/kernel_driver.hpp"
#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/report/phases.hpp"
#include "gpuprobe/scan/judge.hpp"

namespace gpuprobe::probe {
namespace {

const worker::Event* find_event(const std::vector<worker::Event>& events, worker::Event::Kind kind,
                                report::Phase phase) {
  return first_where(events,
                     [&](const worker::Event& event) { return event.kind == kind && event.phase == phase; });
}

report::Failure failure_before_listing(const Outcome& first) {
  report::Failure failure = first.failure.value_or(report::Failure{.phase = report::Phase::device_query,
                                                                   .code = cuda::ErrorCode::no_device,
                                                                   .detail = "the driver lists no GPU"});
  for (const worker::Event& event : first.events) {
    if (event.kind == worker::Event::Kind::end) {
      failure.earlier_phases.push_back({.name = event.phase, .first = event.time, .median = event.time});
    }
  }
  return failure;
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

void Bench::discover(const Outcome& first) {
  report::Driver& driver = report_.driver ? *report_.driver : report_.driver.emplace();
  driver.library = first.last(&worker::Event::library);
  const auto listed = first.last(&worker::Event::gpus);
  const Outcome inventory = try_run({}, {.task = worker::Task::inventory});
  driver.boards = inventory.last(&worker::Event::boards).value_or(std::vector<report::Board>());
  driver.nvml_error =
      inventory.failure ? inventory.failure->detail : inventory.skip_reason(report::Phase::inventory);
  if (!listed || listed->empty()) {
    report_.failures.push_back(failure_before_listing(first));
    return;
  }
  report_.visible_gpus = static_cast<int>(listed->size());
  report_.gpus = *listed;
  for (const report::Gpu& gpu : report_.gpus) {
    seats_.push_back({gpu.index, gpu.index});
  }
  add_mig_instances();
  apply_selectors();
}

/// A process sees at most one MIG instance of a board, so the others each need a worker that names them.
void Bench::add_mig_instances() {
  const auto visible = get_variable("CUDA_VISIBLE_DEVICES");
  for (const report::Board& board : report_.driver.value_or(report::Driver()).boards) {
    for (const report::MigInstance& instance : board.mig_instances) {
      const bool listed = first_where(report_.gpus, [&](const report::Gpu& gpu) {
                            return gpu.uuid == instance.uuid;
                          }) != nullptr;
      if (!listed && (!visible || contains(*visible, instance.uuid))) {
        const int index = static_cast<int>(report_.gpus.size());
        report_.gpus.push_back({.index = index,
                                .name = instance.name,
                                .uuid = instance.uuid,
                                .pci_bus_id = board.pci_bus_id,
                                .arch = board.arch,
                                .mig = true});
        seats_.push_back({index, 0, {{"CUDA_VISIBLE_DEVICES", instance.uuid}}});
      }
    }
  }
}

void Bench::apply_selectors() {
  if (options_.selectors.empty()) {
    return;
  }
  std::vector<report::Gpu> chosen;
  std::vector<Seat> chosen_seats;
  for (const auto& selector : options_.selectors) {
    const auto matches = [&](const report::Gpu& gpu) { return report::is_selected_by(gpu, selector); };
    if (const auto count = std::count_if(report_.gpus.begin(), report_.gpus.end(), matches); count != 1) {
      Strings known;
      for (const report::Gpu& gpu : report_.gpus) {
        known.push_back(fmt::format("{} ({})", gpu.index, gpu.uuid));
      }
      throw Error("--gpu {} matches {}; the visible GPUs are {}", selector,
                  count == 0 ? "no GPU" : "several GPUs", listing(known));
    }
    if (first_where(chosen, matches) == nullptr) {
      chosen.push_back(*first_where(report_.gpus, matches));
      chosen_seats.push_back(seats_[static_cast<std::size_t>(chosen.back().index)]);
    }
  }
  report_.gpus = std::move(chosen);
  seats_ = std::move(chosen_seats);
}

std::vector<Seat> Bench::seats_by_model() const {
  std::set<std::string> models;
  std::vector<Seat> distinct;
  for (const Seat& seat : seats_) {
    const bool failed = first_where(report_.failures, [&](const report::Failure& failure) {
                          return failure.gpu == seat.index && !failure.file;
                        }) != nullptr;
    if (!failed && models.insert(report::find_gpu(report_, seat.index)->name).second) {
      distinct.push_back(seat);
    }
  }
  return distinct;
}

report::Gpu& Bench::gpu(const Seat& seat) {
  return *first_where(report_.gpus, [&](const report::Gpu& gpu) { return gpu.index == seat.index; });
}

binary::LoadConditions Bench::conditions(const Seat& seat) const {
  return scan::load_conditions(report::find_gpu(report_, seat.index)->arch.value_or(cuda::Arch{}),
                               report::driver_release(report_), report_.environment);
}

std::unique_ptr<WorkerProcess> Bench::start(const Seat& seat, worker::Request request,
                                            EnvironmentChanges environment) const {
  throw_if_interrupted();
  request.device = environment.contains("CUDA_VISIBLE_DEVICES") ? 0 : seat.ordinal;
  environment.insert(seat.environment.begin(), seat.environment.end());
  return std::make_unique<WorkerProcess>(request, environment, options_.timeout);
}

Outcome Bench::follow(WorkerProcess& worker) {
  Outcome outcome;
  std::string running;
  while (!worker.ended() &&
         (outcome.events.empty() || outcome.events.back().kind != worker::Event::Kind::ready)) {
    WorkerProcess::await_any({&worker});
    for (worker::Event& event : worker.take_events()) {
      running = event.kind == worker::Event::Kind::begin ? ": " + report::phase_label(event.phase) : running;
      outcome.events.push_back(std::move(event));
    }
    progress_.show(activity_ + running);
  }
  outcome.failure = outcome.last(&worker::Event::failure);
  return outcome;
}

Outcome Bench::try_run(const Seat& seat, worker::Request request, EnvironmentChanges environment) {
  return follow(*start(seat, std::move(request), std::move(environment)));
}

Outcome Bench::run(const Seat& seat, worker::Request request, EnvironmentChanges environment) {
  Outcome outcome = try_run(seat, std::move(request), std::move(environment));
  if (outcome.failure) {
    record(seat, *outcome.failure);
  }
  return outcome;
}

void Bench::record(const Seat& seat, report::Failure failure) {
  failure.gpu = seat.index;
  report_.failures.push_back(std::move(failure));
}

std::unique_ptr<WorkerProcess> Bench::hold(const Seat& seat) {
  auto holder = start(seat, {.task = worker::Task::hold}, {{"CUDA_DEVICE_MAX_CONNECTIONS", "1"}});
  if (const auto failure = follow(*holder).failure) {
    record(seat, *failure);
    return nullptr;
  }
  return holder;
}

EnvironmentChanges Bench::private_cache() {
  EnvironmentChanges changes = cuda::using_cache(scratch_directory());
  for (const char* name :
       {"CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT", "CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT"}) {
    changes[name] = std::nullopt;
  }
  return changes;
}

}  // namespace gpuprobe::probe

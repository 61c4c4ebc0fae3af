#include "gpuprobe/probe/what_if.hpp"

#include "gpuprobe/probe/module_plan.hpp"
#include "gpuprobe/probe/remedies.hpp"
#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/report/phases.hpp"
#include "gpuprobe/report/statistics.hpp"

namespace gpuprobe::probe {
namespace {

/// Interleaved runs share the machine's state, so little drift is left between them.
constexpr double interleaved_drift = 0.03;
/// Memory comes in pages of 2 MiB; a difference of a few says nothing.
constexpr std::int64_t memory_noise = 8 * MiB;
constexpr int fewest_rounds = 3;
constexpr int most_rounds = 7;

/// A remedy, or the baseline, with what its runs gave.
struct Arm {
  Remedy remedy;
  report::Samples times;
  std::vector<std::int64_t> memory;
  std::optional<Millis> streams;
  bool is_baseline = false;

  [[nodiscard]] std::int64_t typical_memory() const {
    auto sorted = memory;
    std::sort(sorted.begin(), sorted.end());
    return sorted[sorted.size() / 2];
  }
};

class Experiment {
 public:
  Experiment(Bench& bench, const Seat& seat, CompiledFiles program)
      : bench_(bench), seat_(seat), program_(std::move(program)) {}

  /// Runs the arms in turn, starting each round one further on. False if a worker failed.
  bool run_rounds(std::vector<Arm>& arms, Millis allowance) {
    const Stopwatch spent;
    for (int round = 0;
         round < most_rounds && (round < fewest_rounds || spent.elapsed() / round * (round + 1) < allowance);
         ++round) {
      for (std::size_t turn = 0; turn < arms.size(); ++turn) {
        Arm& arm = arms[(turn + static_cast<std::size_t>(round)) % arms.size()];
        bench_.set_activity(fmt::format("what if, round {}: {}", round + 1, arm.remedy.label));
        if (!arm.remedy.skipped && !run_once(arm)) {
          return false;
        }
      }
    }
    return true;
  }

 private:
  bool run_once(Arm& arm) {
    const auto holder = arm.remedy.hold ? bench_.hold(seat_) : nullptr;
    EnvironmentChanges environment = arm.remedy.environment;
    environment.insert(program_.cache.begin(), program_.cache.end());
    const bool test_streams =
        arm.times.empty() && (arm.is_baseline || environment.contains("CUDA_DEVICE_MAX_CONNECTIONS"));
    const Outcome outcome = bench_.run(
        seat_, {.task = worker::Task::trial, .thorough = test_streams, .modules = program_.modules},
        environment);
    const auto time = outcome.time_of(report::Phase::cold_start);
    if (outcome.failure || !time || (arm.remedy.hold && !holder)) {
      return false;
    }
    arm.times.push_back(*time);
    arm.memory.push_back(static_cast<std::int64_t>(outcome.last(&worker::Event::used_memory).value_or(0)));
    arm.streams = arm.streams ? arm.streams : outcome.time_of(report::Phase::stream_test);
    return true;
  }

  Bench& bench_;
  const Seat& seat_;
  CompiledFiles program_;
};

report::Trial judge_arm(const Arm& arm, const Arm& baseline) {
  report::Trial trial{.name = arm.remedy.kind,
                      .label = arm.remedy.label,
                      .commands = arm.remedy.commands,
                      .skipped = arm.remedy.skipped};
  if (trial.skipped) {
    return trial;
  }
  trial.baseline = baseline.times;
  trial.samples = arm.times;
  trial.time = report::compare_samples(baseline.times, arm.times, interleaved_drift);
  const std::int64_t saved = baseline.typical_memory() - arm.typical_memory();
  trial.memory_saved_bytes = std::abs(saved) > memory_noise ? saved : 0;
  if (arm.streams && baseline.streams) {
    trial.stream_slowdown = *arm.streams / *baseline.streams;
  }
  return trial;
}

/// Every trial runs on a filled cache. The JIT is too slow to repeat, so the time that init found for it is
/// added to the baseline of a trial that removes it.
void add_jit_to_baseline(report::Trial& trial, const report::Report& report, std::optional<cuda::Arch> arch) {
  for (Millis& sample : trial.baseline) {
    sample += report::total_jit(report, arch);
  }
  trial.time = report::compare_samples(trial.baseline, trial.samples, interleaved_drift);
  trial.basis = report::jit_basis(report, arch);
}

bool is_faster(const report::Trial& trial) {
  return trial.time && trial.time->change == report::Change::faster;
}

bool helps(const report::Trial& trial) {
  return trial.name != report::RemedyKind::control && trial.time &&
         (is_faster(trial) || (trial.time->change != report::Change::slower && trial.memory_saved_bytes > 0));
}

std::pair<Millis, std::int64_t> worth(const report::Trial& trial) {
  const bool clear = trial.time && trial.time->change != report::Change::inconclusive;
  return {trial.skipped ? Millis::min() : (clear ? trial.time->before - trial.time->after : Millis{}),
          trial.memory_saved_bytes.value_or(0)};
}

std::optional<report::WhatIf> try_on_gpu(Bench& bench, const Seat& seat, const CompiledFiles& program) {
  const report::Report& report = bench.report();
  const report::Gpu& gpu = bench.gpu(seat);
  const Arm untouched{.remedy = {.label = "baseline"}, .is_baseline = true};
  std::vector<Arm> arms{untouched};
  for (Remedy& remedy : remedies_for(report, gpu)) {
    arms.push_back({std::move(remedy)});
  }
  Experiment experiment(bench, seat, program);
  const bool has_files = !report.files.empty();
  if (!experiment.run_rounds(arms, Seconds(has_files ? 10 : 15))) {
    return std::nullopt;
  }
  report::WhatIf result{.gpu = seat.index};
  Remedy together{.kind = report::RemedyKind::combined, .label = "all that helped"};
  bool warmed = false;
  for (auto arm = arms.begin() + 1; arm != arms.end(); ++arm) {
    report::Trial& trial = result.trials.emplace_back(judge_arm(*arm, arms.front()));
    if (arm->remedy.removes_jit && !trial.skipped) {
      add_jit_to_baseline(trial, report, gpu.arch);
    }
    if (helps(trial)) {
      warmed = warmed || arm->remedy.removes_jit;
      together.hold = together.hold || arm->remedy.hold;
      together.environment.insert(arm->remedy.environment.begin(), arm->remedy.environment.end());
      together.commands.insert(together.commands.end(), trial.commands.begin(), trial.commands.end());
    }
  }
  std::stable_sort(result.trials.begin(), result.trials.end(),
                   [](const report::Trial& a, const report::Trial& b) { return worth(a) > worth(b); });
  arms = {untouched, {together}};
  if (!together.commands.empty() && experiment.run_rounds(arms, Seconds(has_files ? 3 : 5))) {
    result.combined = judge_arm(arms.back(), arms.front());
    if (warmed) {
      add_jit_to_baseline(*result.combined, report, gpu.arch);
    }
  }
  return result;
}

}  // namespace

void try_remedies(Bench& bench, const std::vector<scan::FoundFile>& files,
                  const std::map<int, CompiledFiles>& compiled) {
  for (const Seat& seat : bench.seats_by_model()) {
    const auto found = compiled.find(seat.index);
    CompiledFiles program = found != compiled.end() ? found->second : CompiledFiles{bench.private_cache()};
    for (ModuleJob& job : plan_modules(files, bench.conditions(seat), binary::Fit::native).jobs) {
      program.modules.push_back(std::move(job.source));
    }
    if (auto result = try_on_gpu(bench, seat, program)) {
      bench.report().what_if.push_back(std::move(*result));
    }
  }
}

}  // namespace gpuprobe::probe

#include "gpuprobe/probe/file_jit.hpp"

#include <set>

#include "gpuprobe/host/jit_cache.hpp"
#include "gpuprobe/probe/module_pool.hpp"
#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/scan/estimate.hpp"
#include "gpuprobe/scan/judge.hpp"

namespace gpuprobe::probe {
namespace {

struct Compiled {
  std::uint64_t modules = 0;
  std::uint64_t bytes = 0;
  Millis time{};

  void add(const ModuleJob& job) {
    if (job.time) {
      ++modules;
      bytes += job.ptx_bytes;
      time += *job.time;
    }
  }
};

bool holds(const ModuleJob& job, std::size_t file) {
  return std::find(job.files.begin(), job.files.end(), file) != job.files.end();
}

/// A program compiles its modules one after another, so their times add up. What was not compiled is scaled
/// from what was: from this file if enough of it was, else from all files.
report::JitCost cost_of_file(const ModulePlan& plan, std::size_t file, const report::Target& target,
                             const Compiled& all) {
  Compiled own;
  std::uint64_t unplanned = target.jit_ptx_bytes;
  for (const ModuleJob& job : plan.jobs) {
    if (holds(job, file)) {
      own.add(job);
      unplanned -=
          job.ptx_bytes * static_cast<std::uint64_t>(std::count(job.files.begin(), job.files.end(), file));
    }
  }
  constexpr std::uint64_t enough_bytes = 500'000;  // below that, a module's fixed cost hides the rate
  const Compiled& sample = own.bytes >= enough_bytes ? own : all;
  const auto rate = sample.bytes >= enough_bytes ? std::optional(sample.time / scan::megabytes(sample.bytes))
                                                 : std::nullopt;
  report::JitCost cost{.basis = report::Basis::measured,
                       .time = own.time,
                       .low = own.time,
                       .high = own.time,
                       .compiled_modules = own.modules,
                       .compiled_ptx_bytes = own.bytes};
  const auto add_estimate = [&](std::uint64_t bytes, Millis at_least) {
    const report::JitCost rest = scan::estimate_jit(bytes, rate);
    cost.basis = report::Basis::estimated;
    cost.time += std::max(rest.time, at_least);
    cost.low += std::max(rest.low, at_least);
    cost.high += std::max(rest.high, 1.5 * at_least);
  };
  for (const ModuleJob& job : plan.jobs) {
    if (holds(job, file) && !job.time) {
      add_estimate(job.ptx_bytes, job.cut_after);
    }
  }
  if (unplanned != 0) {
    add_estimate(unplanned, {});
  }
  return cost;
}

/// Entries are named by a hash of what was compiled, so the private cache's names can be looked up in the
/// user's.
std::optional<bool> user_cache_has(const report::Report& report, const host::CacheEntries& entries) {
  if (entries.empty() || !report.cache || !report.cache->path) {
    return std::nullopt;
  }
  const fs::path directory = *report.cache->path;
  return std::all_of(entries.begin(), entries.end(),
                     [&](const auto& entry) { return host::cache_offers(directory, entry.first); });
}

/// The first modules start before the others and may end after them, so the sample comes from the middle of
/// the work, or from as near to it as `allowance` permits.
const ModuleJob* typical_job(const ModulePlan& plan, Millis allowance) {
  Millis left{};
  for (const ModuleJob& job : plan.jobs) {
    left += job.time.value_or(Millis{});
  }
  const Millis half = left / 2;
  for (const ModuleJob& job : plan.jobs) {
    left -= job.time.value_or(Millis{});
    if (job.time && *job.time <= allowance && left <= half) {
      return &job;
    }
  }
  return nullptr;
}

/// Workers that share a core's threads, a cache or a power limit slow each other down, which a program that
/// compiles alone never meets. So one module is compiled again, alone, and the rest are scaled to match.
void correct_for_crowding(Bench& bench, const Seat& seat, ModulePlan& plan, EnvironmentChanges environment,
                          Millis allowance) {
  constexpr Millis shortest_sample(200);
  constexpr double beyond_noise = 0.9;
  const ModuleJob* sample = typical_job(plan, allowance);
  const Millis crowded = sample != nullptr ? sample->time.value_or(Millis{}) : Millis{};
  if (sample == nullptr || crowded < shortest_sample) {
    return;
  }
  ModuleJob alone{.source = sample->source, .ptx_bytes = sample->ptx_bytes};
  environment["CUDA_CACHE_PATH"] = bench.scratch_directory().string();
  load_modules(bench, seat, {&alone}, {.environment = environment});
  if (const double scale = alone.time.value_or(crowded) / crowded; scale < beyond_noise) {
    for (ModuleJob& job : plan.jobs) {
      job.time = job.time ? std::optional(*job.time * scale) : std::nullopt;
      job.cut_after *= scale;
    }
  }
}

void record_costs(Bench& bench, const Seat& seat, const ModulePlan& plan, const host::CacheEntries& entries) {
  report::Report& report = bench.report();
  Compiled all;
  std::set<std::size_t> failed;
  for (const ModuleJob& job : plan.jobs) {
    all.add(job);
    if (job.failure && failed.insert(job.files.front()).second) {
      report::Failure failure = *job.failure;
      failure.file = report.files[job.files.front()].path;
      bench.record(seat, failure);
    }
  }
  const double growth = static_cast<double>(host::total_size(entries)) /
                        static_cast<double>(std::max<std::uint64_t>(all.bytes, 1));
  const auto already_cached = user_cache_has(report, entries);
  for (std::size_t file = 0; file < report.files.size(); ++file) {
    report::Target* target = first_where(report.files[file].targets, [&](const report::Target& one) {
      return one.arch == bench.gpu(seat).arch;
    });
    if (target == nullptr || !target->jit) {
      continue;
    }
    report::JitCost cost = cost_of_file(plan, file, *target, all);
    cost.cache_bytes = all.bytes != 0 && !entries.empty()
                           ? static_cast<std::uint64_t>(growth * static_cast<double>(target->jit_ptx_bytes))
                           : target->jit->cache_bytes;
    cost.already_cached = already_cached;
    target->jit = cost;
  }
}

}  // namespace

void judge_for_gpus(Bench& bench, const std::vector<scan::FoundFile>& files) {
  std::vector<binary::LoadConditions> conditions;
  for (const Seat& seat : bench.seats()) {
    if (first_where(conditions, [&](const binary::LoadConditions& one) {
          return one.gpu == bench.gpu(seat).arch;
        }) == nullptr) {
      conditions.push_back(bench.conditions(seat));
    }
  }
  for (const scan::FoundFile& found : files) {
    bench.report().files.push_back(scan::judge_file(found, conditions));
  }
}

std::map<int, CompiledFiles> measure_file_jit(Bench& bench, const std::vector<scan::FoundFile>& files,
                                              std::optional<Millis> budget) {
  std::map<std::optional<cuda::Arch>, Seat> seats;
  for (const Seat& seat : bench.seats_by_model()) {
    seats.emplace(bench.gpu(seat).arch, seat);
  }
  std::map<int, CompiledFiles> results;
  for (const auto& [arch, seat] : seats) {
    const binary::LoadConditions conditions = bench.conditions(seat);
    ModulePlan plan = plan_modules(files, conditions, binary::Fit::jit);
    CompiledFiles& compiled = results[seat.index] = {bench.private_cache()};
    if (conditions.force_jit) {
      compiled.cache["CUDA_FORCE_PTX_JIT"] = "1";
    }
    const Millis for_correction = budget ? 0.15 * *budget / seats.size() : Millis(Seconds(2));
    const auto for_pool = budget ? std::optional(*budget / seats.size() - for_correction) : std::nullopt;
    if (load_modules(bench, seat, all_jobs(plan), {.environment = compiled.cache, .budget = for_pool}) > 1) {
      correct_for_crowding(bench, seat, plan, compiled.cache, for_correction);
    }
    record_costs(bench, seat, plan, host::cache_entries(compiled.cache["CUDA_CACHE_PATH"].value_or("")));
    for (const ModuleJob& job : plan.jobs) {
      if (job.time) {
        compiled.modules.push_back(job.source);
      }
    }
  }
  return results;
}

}  // namespace gpuprobe::probe

#include "gpuprobe/report/timings.hpp"

#include <fmt/format.h>

#include <set>
#include <span>

#include "gpuprobe/cuda/variables.hpp"
#include "gpuprobe/report/lookup.hpp"

namespace gpuprobe::report {
namespace {

void add_phases(const Report& report, const Gpu& gpu, std::vector<Timing>& timings) {
  for (const PhaseTimes& phase : gpu.phases) {
    if (phase.first) {
      timings.push_back(
          {gpu.index, phase.name, phase.first, phase.later.empty() ? Samples{*phase.first} : phase.later});
    }
  }
  if (report.command == Command::init && !report.files.empty()) {
    timings.push_back({gpu.index, Phase::file_jit, std::nullopt, {total_jit(report, gpu.arch)}});
  }
}

void add_starts(const Run& run, std::vector<Timing>& timings) {
  const auto add = [&](Phase phase, auto time_in) {
    Timing timing{.phase = phase, .first = time_in(run.starts.front())};
    for (auto start = run.starts.begin() + (run.starts.size() > 1 ? 1 : 0); start != run.starts.end();
         ++start) {
      timing.samples.push_back(time_in(*start));
    }
    timings.push_back(std::move(timing));
  };
  // A start that never was ready has no such time, and meets no budget for it.
  if (!any_where(run.starts, [](const Start& start) { return !start.ready; })) {
    add(Phase::ready, [](const Start& start) { return start.explained(); });
  }
  add(Phase::first_kernel, [](const Start& start) { return start.startup(); });
  add(Phase::total, [](const Start& start) { return start.wall; });
  for (const PhaseInfo& known : phases_timed_by(Command::run)) {
    if (known.phase != Phase::ready && known.phase != Phase::first_kernel && known.phase != Phase::total) {
      add(known.phase, [&](const Start& start) { return share_of(start, known.phase).total; });
    }
  }
}

void add_transfers(const Transfers& transfers, std::vector<Timing>& timings) {
  if (const Curve* pageable = find_curve(transfers.curves, Method::pageable, Direction::to_device)) {
    timings.push_back({transfers.gpu, Phase::first_copy, std::nullopt, {pageable->points.front().first}});
  }
  if (const Curve* pinned = find_curve(transfers.curves, Method::pinned, Direction::to_device)) {
    timings.push_back(
        {transfers.gpu, Phase::small_copy, std::nullopt, pinned->points.front().steady.samples});
    timings.push_back({transfers.gpu, Phase::large_copy, std::nullopt, pinned->points.back().steady.samples});
  }
}

void add_gpu_facts(const Report& report, Facts& facts) {
  std::map<std::string, std::set<std::string>> values;
  for (const Gpu& gpu : report.gpus) {
    values["GPU model"].insert(gpu.name);
    if (const Board* board = find_board(report, gpu)) {
      values["persistence mode"].insert(board->persistence ? (*board->persistence ? "on" : "off")
                                                           : "unknown");
      values["MIG mode"].insert(board->mig_enabled ? "on" : "off");
      values["other processes on the GPU"].insert(board->process_count > 0 ? "some" : "none");
    }
  }
  for (const Transfers& transfers :
       report.copy ? std::span(report.copy->gpus) : std::span<const Transfers>()) {
    if (transfers.link) {
      values["PCIe link"].insert(
          fmt::format("generation {} x{}", transfers.link->generation, transfers.link->width));
    }
    if (const Curve* pinned = find_curve(transfers.curves, Method::pinned, Direction::to_device)) {
      values["copy sizes"].insert(format_bytes(pinned->points.front().size_bytes) + " to " +
                                  format_bytes(pinned->points.back().size_bytes));
    }
  }
  for (const auto& [name, seen] : values) {
    facts[name] = join({seen.begin(), seen.end()}, ", ");
  }
}

}  // namespace

std::vector<Timing> timings_of(const Report& report) {
  std::vector<Timing> timings;
  for (const Gpu& gpu : report.gpus) {
    add_phases(report, gpu, timings);
  }
  if (report.run && !report.run->starts.empty()) {
    add_starts(*report.run, timings);
  }
  if (report.warm) {
    timings.push_back({.phase = Phase::total, .samples = {report.duration}});
    timings.push_back({.phase = Phase::cached_load, .samples = {load_time(*report.warm)}});
  }
  if (report.copy) {
    for (const Transfers& transfers : report.copy->gpus) {
      add_transfers(transfers, timings);
    }
  }
  std::erase_if(timings, [](const Timing& timing) { return timing.samples.empty(); });
  return timings;
}

std::string subject_of(const Timing& timing) { return timing.gpu ? gpu_label(*timing.gpu) : "command"; }

Facts setup_of(const Report& report) {
  Facts facts;
  const auto note = [&](const char* name, const std::optional<std::string>& value) {
    if (value) {
      facts[name] = *value;
    }
  };
  for (const auto& [name, value] : report.environment) {
    if (cuda::is_recorded_variable(name)) {
      facts[name] = value;
    }
  }
  note("driver", driver_version(report));
  note("gpuprobe", report.tool_version);
  if (report.host) {
    facts.insert({{"kernel", report.host->kernel},
                  {"system", report.host->os},
                  {"CPU", report.host->cpu},
                  {"CPU count", std::to_string(report.host->cpu_count)}});
    note("container", report.host->container);
  }
  if (report.driver && report.driver->library) {
    note("libcuda folder", report.driver->library->path.substr(0, report.driver->library->path.rfind('/')));
  }
  if (report.runtime && report.runtime->version) {
    note("CUDA runtime", report.runtime->version->str());
  }
  if (report.visible_gpus) {
    note("visible GPUs", std::to_string(*report.visible_gpus));
  }
  if (report.cache) {
    note("JIT cache", report.cache->disabled || !report.cache->path
                          ? "off"
                          : (report.cache->unwritable ? "unwritable" : "usable"));
  }
  if (report.run) {
    note("command", join(report.run->command, " "));
    note("caches", report.run->cold ? "cold" : "the user's");
  }
  if (report.run && !report.run->starts.empty() && report.run->starts.front().profile) {
    const auto& software = report.run->starts.front().profile->software;
    facts.insert(software.begin(), software.end());
  }
  add_gpu_facts(report, facts);
  return facts;
}

}  // namespace gpuprobe::report

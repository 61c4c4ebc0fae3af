#include "gpuprobe/starts/collector.hpp"

#include "gpuprobe/cuda/settings.hpp"
#include "gpuprobe/cuda/variables.hpp"
#include "gpuprobe/probe/context_size.hpp"
#include "gpuprobe/starts/inside.hpp"
#include "gpuprobe/util/interrupt.hpp"
#include "gpuprobe/util/ranges.hpp"
#include "gpuprobe/util/terminal.hpp"

namespace gpuprobe::starts {
namespace {

/// CUDA's own are in the report's environment, and a scheduler gives each job another TMPDIR.
Environment remedy_variables(Environment environment) {
  std::erase_if(environment, [](const auto& variable) {
    const std::string& name = variable.first;
    return !cuda::is_remedy_variable(name) || cuda::is_recorded_variable(name) || name == "TMPDIR";
  });
  return environment;
}

}  // namespace

void StartCollector::add(const recording::Recording& recording) {
  run_.starts.push_back(analyse::analyse_recording(recording, setting_));
  if (recording.machine) {
    report_.host = recording.machine->host;
    report_.driver = recording.machine->driver;
  }
  if (run_.starts.size() == 1) {
    report_.existing_paths = recording.existing_paths;
    run_.command = recording.command;
  }
}

void StartCollector::finish(const EnvironmentChanges& cold) {
  const auto private_cache = cold.find("CUDA_CACHE_PATH");
  if (private_cache != cold.end() &&
      get_variable(setting_.environment, private_cache->first) == private_cache->second) {
    setting_.environment = changed(
        setting_.environment, {{private_cache->first, get_variable(report_.environment, "CUDA_CACHE_PATH")}});
  }
  run_.settings = remedy_variables(report_.environment);
  report_.run = std::move(run_);
  report_.environment = std::move(setting_.environment);
  report_.files = std::move(setting_.files);
  report_.gpus = std::move(setting_.gpus);
  std::sort(report_.gpus.begin(), report_.gpus.end(),
            [](const report::Gpu& a, const report::Gpu& b) { return a.index < b.index; });
  if (!report_.driver) {
    report_.driver.emplace();
  }
  report_.driver->library = setting_.driver;
}

void estimate_context_sizes(report::Report& report, record::Launcher* containers) {
  if (!report.run || report.run->starts.empty()) {
    return;
  }
  const auto& contexts = report.run->starts.front().contexts;
  const bool any_idle = any_where(contexts, [](const report::Context& context) { return !context.used; });
  if (contexts.size() < 2 && !any_idle) {
    return;
  }
  std::map<int, std::uint64_t> sizes;
  try {
    sizes = containers != nullptr ? empty_context_sizes(*containers, report)
                                  : probe::empty_context_sizes(report.gpus, report.environment);
  } catch (const Interrupted&) {
    // The signal stays noted, and ends gpuprobe once the report is out.
    return;
  } catch (const Error& error) {
    log_line(fmt::format("cannot measure the size of a context: {}", error.what()));
  }
  for (report::Gpu& gpu : report.gpus) {
    if (sizes.contains(gpu.index)) {
      gpu.context_memory_bytes = sizes.at(gpu.index);
      gpu.context_memory_basis = report::Basis::estimated;
    }
  }
  for (report::Start& start : report.run->starts) {
    for (report::Context& context : start.contexts) {
      if (sizes.contains(context.gpu)) {
        context.memory_bytes = sizes.at(context.gpu);
      }
    }
  }
}

}  // namespace gpuprobe::starts

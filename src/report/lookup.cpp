#include "gpuprobe/report/lookup.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "gpuprobe/report/statistics.hpp"

namespace gpuprobe::report {
namespace {

Millis sum_over_modules(const Warm& warm, std::optional<Millis> WarmModule::*time) {
  Millis total{};
  for (const WarmModule& module : warm.modules) {
    total += (module.*time).value_or(Millis{});
  }
  return total;
}

PhaseTimes& phase_named(Gpu& gpu, const PhaseName& name) {
  PhaseTimes* found = first_where(gpu.phases, [&](const PhaseTimes& phase) { return phase.name == name; });
  return found != nullptr ? *found : gpu.phases.emplace_back(PhaseTimes{.name = name});
}

}  // namespace

const PhaseTimes* find_phase(const Gpu& gpu, const PhaseName& name) {
  return first_where(gpu.phases, [&](const PhaseTimes& phase) { return phase.name == name; });
}

std::optional<Millis> first_run(const Gpu& gpu, Phase phase) {
  const PhaseTimes* found = find_phase(gpu, phase);
  return found != nullptr ? found->first : std::nullopt;
}

std::optional<Millis> typical_run(const Gpu& gpu, Phase phase) {
  const PhaseTimes* found = find_phase(gpu, phase);
  return found != nullptr ? found->median : std::nullopt;
}

void add_sample(Gpu& gpu, const PhaseName& phase, Millis sample) {
  PhaseTimes& timed = phase_named(gpu, phase);
  if (timed.first) {
    timed.later.push_back(sample);
  } else {
    timed.first = sample;
  }
  timed.median = timed.later.empty() ? sample : median(timed.later);
  timed.skipped.reset();
}

void mark_skipped(Gpu& gpu, const PhaseName& phase, const std::string& reason) {
  PhaseTimes& skipped = phase_named(gpu, phase);
  if (!skipped.first) {
    skipped.skipped = reason;
  }
}

const Board* find_board(const Report& report, const Gpu& gpu) {
  return report.driver ? first_where(report.driver->boards,
                                     [&](const Board& board) { return board.pci_bus_id == gpu.pci_bus_id; })
                       : nullptr;
}

const Target* find_target(const File& file, std::optional<cuda::Arch> arch) {
  return first_where(file.targets, [&](const Target& target) { return target.arch == arch; });
}

bool is_loaded_as_it_is(const File& file) {
  return file.named || file.format == cuda::FileFormat::executable ||
         file.format == cuda::FileFormat::shared_library;
}

bool is_answered_by_package(const Report& report, const File& file) {
  return file.package && report.scan && !report.scan->packages.empty();
}

std::string lasting_name(const Report& report, const std::string& path) {
  for (const auto& target : report.inputs) {
    if (path == target) {
      return first_where(report.files, [&](const File& file) { return file.path == path; }) != nullptr
                 ? base_name(path)
                 : "the target";
    }
    if (path.starts_with(target) &&
        (target.ends_with('/') || path[target.size()] == '/' || path[target.size()] == '!')) {
      return path.substr(target.size() + (target.ends_with('/') ? 0 : 1));
    }
  }
  return path;
}

bool is_empty_mig_board(const Board& board) { return board.mig_enabled && board.mig_instances.empty(); }

bool fails_gate(const Finding& finding, const Gate& gate) {
  const Severity lowest = gate.fail_on == FailOn::warning ? Severity::warning : Severity::error;
  return gate.fail_on != FailOn::never && !finding.waived && finding.severity >= lowest;
}

const JitCost* startup_jit(const File& file, std::optional<cuda::Arch> arch) {
  const Target* target = find_target(file, arch);
  return target != nullptr && target->jit && !target->on_demand && is_loaded_as_it_is(file) ? &*target->jit
                                                                                            : nullptr;
}

Millis total_jit(const Report& report, std::optional<cuda::Arch> arch) {
  Millis total{};
  for (const File& file : report.files) {
    if (const JitCost* cost = startup_jit(file, arch)) {
      total += cost->time;
    }
  }
  return total;
}

bool is_jit_unbounded(const Report& report, std::optional<cuda::Arch> arch) {
  return any_where(report.files, [&](const File& file) {
    const JitCost* cost = startup_jit(file, arch);
    return cost != nullptr && !cost->high;
  });
}

Basis jit_basis(const Report& report, std::optional<cuda::Arch> arch) {
  const auto is_estimate = [&](const File& file) {
    const JitCost* cost = startup_jit(file, arch);
    return cost != nullptr && cost->basis == Basis::estimated;
  };
  return first_where(report.files, is_estimate) != nullptr ? Basis::estimated : Basis::measured;
}

std::optional<cuda::Version> driver_release(const Report& report) {
  if (report.command == Command::scan && report.scan) {
    return report.scan->driver;
  }
  if (report.retarget) {
    return report.retarget->driver;
  }
  return report.driver && report.driver->library ? report.driver->library->cuda_version : std::nullopt;
}

std::optional<std::string> driver_version(const Report& report) {
  if (!report.driver) {
    return std::nullopt;
  }
  const auto& library = report.driver->library;
  return library && library->version ? library->version : report.driver->kernel_module_version;
}

const Gpu* find_gpu(const Report& report, int index) {
  return first_where(report.gpus, [&](const Gpu& gpu) { return gpu.index == index; });
}

const Failure* failure_of(const Report& report, int gpu) {
  return first_where(report.failures, [&](const Failure& failure) { return failure.gpu == gpu; });
}

bool is_selected_by(const Gpu& gpu, std::string_view selector) {
  constexpr std::size_t prefix_length = 4;
  if (selector.size() < prefix_length) {
    return parse_integer<int>(selector) == gpu.index;
  }
  const std::string uuid = lower(gpu.uuid);
  return uuid.starts_with(lower(selector)) || uuid.find(lower(selector)) == prefix_length;
}

std::string arch_label(const Report& report, cuda::Arch arch) {
  Strings names;
  if (report.scan) {
    for (const NamedGpu& gpu : report.scan->gpus) {
      if (gpu.arch == arch && gpu.name != arch.str()) {
        names.push_back(gpu.name);
      }
    }
  }
  return names.empty() ? arch.str() : join(names, "/");
}

std::string gpu_label(int index) { return fmt::format("GPU {}", index); }

std::string format_uuid(std::string_view bytes, bool mig) {
  std::string text = mig ? "MIG" : "GPU";
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    const bool new_group = at == 0 || (at >= 4 && at <= 10 && at % 2 == 0);
    text += fmt::format("{}{:02x}", new_group ? "-" : "", static_cast<unsigned char>(bytes[at]));
  }
  return text;
}

std::string format_pci_address(int domain, int bus, int device) {
  return fmt::format("{:04x}:{:02x}:{:02x}.0", domain, bus, device);
}

const Curve* find_curve(const std::vector<Curve>& curves, Method method, Direction direction) {
  return first_where(curves, [&](const Curve& curve) {
    return curve.method == method && curve.direction == direction && !curve.points.empty();
  });
}

bool has_death(const Report& report) {
  return report.run &&
         any_where(report.run->starts, [](const Start& start) { return start.failure.has_value(); });
}

const Start* failed_start(const Run& run) {
  return first_where(run.starts, [](const Start& start) { return start.exit_status != 0; });
}

std::uint64_t modules_cached_before(const Report& report) {
  if (!report.run || report.run->cold || report.run->starts.empty()) {
    return 0;
  }
  return report.run->starts.front().cache_hits;
}

Share share_of(const Start& start, Phase phase) {
  const Share* found = first_where(start.shares, [&](const Share& share) { return share.phase == phase; });
  return found != nullptr ? *found : Share{};
}

Millis compile_time(const Warm& warm) { return sum_over_modules(warm, &WarmModule::compile); }

Millis load_time(const Warm& warm) { return sum_over_modules(warm, &WarmModule::load); }

std::size_t count_modules(const Warm& warm, WarmModule::State state) {
  return static_cast<std::size_t>(
      std::count_if(warm.modules.begin(), warm.modules.end(),
                    [&](const WarmModule& module) { return module.state == state; }));
}

}  // namespace gpuprobe::report

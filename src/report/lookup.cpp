#include "gpuprobe/report/lookup.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "gpuprobe/report/statistics.hpp"

namespace gpuprobe {
namespace {

template <class Items, class Test>
auto* first_where(Items& items, Test test) {
  const auto found = std::find_if(items.begin(), items.end(), test);
  return found == items.end() ? nullptr : &*found;
}

Phase& phase_named(Gpu& gpu, std::string_view name) {
  Phase* found = first_where(gpu.phases, [&](const Phase& phase) { return phase.name == name; });
  return found != nullptr ? *found : gpu.phases.emplace_back(Phase{.name = std::string(name)});
}

}  // namespace

const Phase* find_phase(const Gpu& gpu, std::string_view name) {
  return first_where(gpu.phases, [&](const Phase& phase) { return phase.name == name; });
}

std::optional<Millis> first_run(const Gpu& gpu, std::string_view phase) {
  const Phase* found = find_phase(gpu, phase);
  return found != nullptr ? found->first : std::nullopt;
}

std::optional<Millis> typical_run(const Gpu& gpu, std::string_view phase) {
  const Phase* found = find_phase(gpu, phase);
  return found != nullptr ? found->median : std::nullopt;
}

void add_sample(Gpu& gpu, std::string_view phase, Millis sample) {
  Phase& timed = phase_named(gpu, phase);
  if (timed.first) {
    timed.later.push_back(sample);
  } else {
    timed.first = sample;
  }
  timed.median = timed.later.empty() ? sample : median(timed.later);
  timed.skipped.reset();
}

void mark_skipped(Gpu& gpu, std::string_view phase, const std::string& reason) {
  if (Phase& skipped = phase_named(gpu, phase); !skipped.first) {
    skipped.skipped = reason;
  }
}

const Board* find_board(const Report& report, const Gpu& gpu) {
  return report.driver ? first_where(report.driver->boards, [&](const Board& board) { return board.pci_bus_id == gpu.pci_bus_id; })
                       : nullptr;
}

const Target* find_target(const File& file, std::optional<Arch> arch) {
  return first_where(file.targets, [&](const Target& target) { return target.arch == arch; });
}

Millis total_jit(const Report& report, std::optional<Arch> arch) {
  Millis total{};
  for (const File& file : report.files) {
    if (const Target* target = find_target(file, arch); target != nullptr && target->jit && !target->on_demand) {
      total += target->jit->time;
    }
  }
  return total;
}

std::optional<std::string> driver_version(const Report& report) {
  if (!report.driver) {
    return std::nullopt;
  }
  const auto& library = report.driver->library;
  return library && library->version ? library->version : report.driver->kernel_module_version;
}

std::string gpu_label(int index) { return fmt::format("GPU {}", index); }

}  // namespace gpuprobe

#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "gpuprobe/report/report.hpp"

// Questions that several parts ask of a report.
namespace gpuprobe {

const Phase* find_phase(const Gpu& gpu, std::string_view name);
std::optional<Millis> first_run(const Gpu& gpu, std::string_view phase);
std::optional<Millis> typical_run(const Gpu& gpu, std::string_view phase);
/// Adds one run's sample, to a new phase if need be.
void add_sample(Gpu& gpu, std::string_view phase, Millis sample);
/// Notes why a phase has no samples, unless it has some.
void mark_skipped(Gpu& gpu, std::string_view phase, const std::string& reason);

const Board* find_board(const Report& report, const Gpu& gpu);
const Target* find_target(const File& file, std::optional<Arch> arch);
/// The JIT time of all files on one architecture.
Millis total_jit(const Report& report, std::optional<Arch> arch);
/// The version of the loaded libcuda, or else of the kernel module.
std::optional<std::string> driver_version(const Report& report);
std::string gpu_label(int index);

}  // namespace gpuprobe

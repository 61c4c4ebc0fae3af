#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "gpuprobe/report/report.hpp"
#include "gpuprobe/util/ranges.hpp"

// Questions that several parts ask of a report.
namespace gpuprobe::report {

const Gpu* find_gpu(const Report& report, int index);
/// The first failure on that GPU, or null.
const Failure* failure_of(const Report& report, int gpu);
/// Whether `selector` is the GPU's index, or the start of its UUID.
bool is_selected_by(const Gpu& gpu, std::string_view selector);

const PhaseTimes* find_phase(const Gpu& gpu, const PhaseName& name);
std::optional<Millis> first_run(const Gpu& gpu, Phase phase);
std::optional<Millis> typical_run(const Gpu& gpu, Phase phase);
/// Adds one run's sample, to a new phase if need be.
void add_sample(Gpu& gpu, const PhaseName& phase, Millis sample);
/// Notes why a phase has no samples, unless it has some.
void mark_skipped(Gpu& gpu, const PhaseName& phase, const std::string& reason);

const Board* find_board(const Report& report, const Gpu& gpu);
const Target* find_target(const File& file, std::optional<cuda::Arch> arch);
/// False for link inputs and loose images that were only come across, which no program may ever load.
bool is_loaded_as_it_is(const File& file);
/// Whether `scan.packages` speaks for the file.
bool is_answered_by_package(const Report& report, const File& file);
/// A path without the scan target that it lies in, whose name tends to change with every build.
std::string lasting_name(const Report& report, const std::string& path);
bool is_empty_mig_board(const Board& board);
bool fails_gate(const Finding& finding, const Gate& gate);

/// A rebuild moves the size of a file's PTX a little without making anything worse.
inline constexpr double tolerated_ptx_growth = 1.1;

/// The file's JIT cost on an architecture, if a program pays it at start-up.
const JitCost* startup_jit(const File& file, std::optional<cuda::Arch> arch);
/// The sum of those costs.
Millis total_jit(const Report& report, std::optional<cuda::Arch> arch);
/// Whether that sum has no upper bound, since a module was stopped unfinished.
bool is_jit_unbounded(const Report& report, std::optional<cuda::Arch> arch);
/// Measured only if all of that was.
Basis jit_basis(const Report& report, std::optional<cuda::Arch> arch);
/// The newest CUDA release that the loaded or assumed driver supports.
std::optional<cuda::Version> driver_release(const Report& report);
/// The version of the loaded libcuda, or else of the kernel module.
std::optional<std::string> driver_version(const Report& report);
/// What the user calls the GPUs of an architecture, such as "H100/H200"; "sm_90" if they were not named.
std::string arch_label(const Report& report, cuda::Arch arch);
std::string gpu_label(int index);
/// "GPU-" or "MIG-" and the 16 bytes, as nvidia-smi prints them.
std::string format_uuid(std::string_view bytes, bool mig);
/// As in sysfs.
std::string format_pci_address(int domain, int bus, int device);

const Curve* find_curve(const std::vector<Curve>& curves, Method method, Direction direction);
/// The first start whose status is not 0, or null.
const Start* failed_start(const Run& run);
/// Whether a start of `run` has a first death.
bool has_death(const Report& report);
/// The modules that the first start found in the JIT cache. `files` lacks the files that they came from.
std::uint64_t modules_cached_before(const Report& report);
/// A phase's part of one start; zero if it has none.
Share share_of(const Start& start, Phase phase);
/// The summed compile and load times of the modules that have them.
Millis compile_time(const Warm& warm);
Millis load_time(const Warm& warm);
std::size_t count_modules(const Warm& warm, WarmModule::State state);

}  // namespace gpuprobe::report

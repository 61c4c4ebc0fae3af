// The thresholds that users can look up. The rules apply them, and `gpuprobe explain` prints them.
#pragma once

#include <fmt/format.h>

#include "gpuprobe/util/units.hpp"

namespace gpuprobe::report::thresholds {

// scan
inline constexpr Millis default_jit_budget = Seconds(1);
/// A program loads one of a few builds for different versions. More such files are numbered parts.
inline constexpr std::size_t most_versions = 5;
/// Python's own base images leave pip and setuptools uncompiled, and those stay under the higher number.
inline constexpr std::uint64_t modules_worth_a_note = 100;
inline constexpr std::uint64_t modules_worth_a_warning = 1000;

// init
/// A healthy cuInit takes 0.1 s for one GPU and 0.4 s for eight; without persistence, several seconds.
inline constexpr Millis slow_init = Seconds(1);

// run: a cost gets a finding from this time and this share of the start on.
inline constexpr Millis notable_time(500);
inline constexpr double notable_share = 0.05;
/// The share for waiting for a core, and for being throttled.
inline constexpr double notable_starved_share = 0.2;
/// From these on, a cost is a warning: in the program's own code, in waits and repeated work, and in
/// compilers.
inline constexpr Millis long_host_time = Seconds(10);
inline constexpr Millis long_wait = Seconds(2);
inline constexpr Millis long_compilation = Seconds(1);
inline constexpr Millis notable_compilation(100);
inline constexpr Millis notable_lateness = Seconds(1);
inline constexpr Millis notable_cpu_time = Seconds(1);
/// A one-element tensor takes an allocation of 2 MiB and a kernel or two.
inline constexpr std::uint64_t few_bytes = 4 * MiB;
inline constexpr std::uint64_t few_operations = 16;

// run: deaths
/// A process that does more than this after an error has survived it.
inline constexpr Millis time_to_fail = Seconds(1);
/// The same after a failed CUDA call, for a process that gives no reason.
inline constexpr Millis time_to_give_up = Seconds(2);
/// A shortage explains an error that follows within this time.
inline constexpr Millis time_to_report_shortage = Seconds(2);
inline constexpr int smallest_pool = 4;
/// The share of a memory limit from which a kill is near.
inline constexpr double nearly_full = 0.9;
/// Shares of a GPU's memory: one that is worth naming, and one that is a cause whatever was asked for.
inline constexpr double notable_gpu_share = 0.02;
inline constexpr double large_gpu_share = 0.1;
/// A start that was stopped was making progress if it worked for this share of its last stretch.
inline constexpr double progress_share = 0.2;
inline constexpr Millis last_stretch = Seconds(2);

// run: an input that several starts read
/// The most that Linux lets a user's pipe hold by default.
inline constexpr int largest_pipe = 1 * MiB;
inline constexpr Millis patience_for_writer = Seconds(5);

// run: stopping
inline constexpr Millis grace_period = Seconds(5);
/// A program that never waits for its first kernel is given this long to do so.
inline constexpr Millis wait_after_launch = Seconds(2);

// Masking. A longer number may be a PIN or an account's. One that an option names may be a size in bytes.
inline constexpr std::size_t most_bare_digits = 4;
inline constexpr std::size_t most_named_digits = 12;

// Noise: the share by which two sets of samples may differ for reasons that their own spread does not show.
/// Interleaved runs share the machine's state, so little drift is left between them.
inline constexpr double interleaved_drift = 0.03;
/// Each copy method is timed in a process of its own, and latency differs by this much between processes.
inline constexpr double process_drift = 0.08;
inline constexpr double drift_of_long_phases = 0.2;
inline constexpr double drift_of_short_phases = 1;

// warm
/// Ten times the usual rate: beyond that, and --timeout, a compilation counts as hung.
inline constexpr Millis patience_per_mb = Seconds(30);
inline constexpr std::uint64_t memory_per_worker = 1 * GiB;

constexpr std::uint64_t part_of(std::uint64_t bytes, double share) {
  return static_cast<std::uint64_t>(share * static_cast<double>(bytes));
}

/// "0.5 s" and "10 s", as prose has them.
inline std::string seconds_text(Millis time) { return fmt::format("{:g} s", Seconds(time).count()); }
/// "5%".
inline std::string share_text(double share) { return fmt::format("{:g}%", 100 * share); }

}  // namespace gpuprobe::report::thresholds

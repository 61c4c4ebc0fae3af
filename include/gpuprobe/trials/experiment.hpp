// Decides which start comes next, and judges each remedy.
#pragma once

#include "gpuprobe/trials/remedies.hpp"

namespace gpuprobe::trials {

/// One start of the command.
struct Attempt {
  report::Start start;
  std::string last_output;
  /// With stopping the command and analysing the start.
  Millis spent{};
  bool interrupted = false;

  [[nodiscard]] bool succeeded() const { return start.ready && start.exit_status == 0 && !interrupted; }
};

/// Starts the command with a remedy on top of the baseline's settings, and stops it at `limit`. `activity` is
/// for the user.
using Starter = std::function<Attempt(const Remedy& remedy, const std::string& activity, Millis limit)>;

/// Remedies that were measured together, and won.
struct Winners {
  std::vector<Remedy> remedies;
  report::Comparison time;
  std::vector<report::Cause> left;
};

struct ExperimentResult {
  report::TrialsEnding ending = report::TrialsEnding::finished;
  report::Samples baseline;
  /// In the order of the remedies.
  std::vector<report::StartTrial> trials;
  std::optional<report::StartTrial> combined;
  std::optional<Winners> winners;
};

struct TimeLimits {
  Millis all_starts{};
  /// When the starts that only check or add to the answer end, given what a baseline takes.
  std::function<Millis(Millis baseline)> optional_starts;
  /// A start that takes this long hangs.
  Millis one_start{};
};

/// What it takes to measure the remedies without a cost together once, if each saves what it can.
Millis time_to_first_answer(const Attempt& first, const std::vector<Remedy>& remedies);

/// `first` is a successful start without remedies. All remedies without a cost are tried together, and are
/// split only if that fails or time remains.
ExperimentResult run_experiment(const Attempt& first, const std::vector<Remedy>& remedies, TimeLimits limits,
                                const Starter& start);

}  // namespace gpuprobe::trials

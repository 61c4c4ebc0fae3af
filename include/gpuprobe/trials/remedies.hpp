// Picks the remedies that are worth trying on one start.
#pragma once

#include <functional>
#include <set>

#include "gpuprobe/report/run.hpp"
#include "gpuprobe/util/environment.hpp"

namespace gpuprobe::trials {

inline constexpr const char* bytecode_prefix_variable = "PYTHONPYCACHEPREFIX";
inline constexpr const char* no_bytecode_variable = "PYTHONDONTWRITEBYTECODE";
inline constexpr const char* bytecode_folder = "bytecode";

struct KeptFolder {
  std::string variable;
  /// Its name beside the other caches, in the trials and in a recipe.
  std::string name;
  /// The user's own folder lasts already, so a recipe does not move it.
  bool lasts = false;
  /// As in `cuda::CacheInfo`.
  std::string_view key;
};

struct Remedy {
  report::StartRemedy kind = report::StartRemedy::cache;
  std::string label;
  /// The part of any start that it bears on.
  std::function<Millis(const report::Start&)> time_of_cause;
  /// That part of the baseline.
  Millis at_most{};
  std::vector<KeptFolder> folders;
  EnvironmentChanges settings;
  /// To append to the command.
  Strings arguments;
  /// To run as each interpreter starts.
  Strings python_lines;
  /// Its folders are empty, so a start that is not timed has to fill them.
  bool needs_filling = false;
  std::optional<std::string> price;
  std::optional<std::string> skipped;
  /// What to know when reading its saving.
  std::string caveat;

  /// All the variables that a trial sets, with the folders in `root`.
  [[nodiscard]] EnvironmentChanges changes(const std::string& root) const;
};

using CacheSet = std::set<cuda::CacheId>;

/// What the baseline did with each cache.
struct CacheUse {
  /// The program imported the package that brings it into play.
  CacheSet imported;
  /// A new container finds it filled.
  CacheSet lasting;
  /// The command pointed it away from its private folder.
  CacheSet placed;
  /// It had a private folder, which the trials can use.
  CacheSet filled;
  /// It had a private folder, which stayed empty.
  CacheSet unwritten;
  /// What the driver wrote to its private folder.
  std::uint64_t driver_bytes = 0;
};

/// A start without remedies, and what it ran in.
struct Baseline {
  const report::Start& start;
  /// The user's own.
  const Environment& environment;
  CacheUse caches;
  /// gpuprobe kept Python from writing beside the user's sources.
  bool writes_no_bytecode = true;
  /// Whether the driver said that it loads modules eagerly.
  bool eager_driver = false;
  /// Starts a worker, so it is asked only where the answer matters.
  std::function<int()> count_gpus;
};

/// The least that a remedy must be able to save for it to be tried.
Millis least_saving(Millis baseline);

/// Those that bear on this start, the most promising first. One that is not worth its starts is `skipped`.
std::vector<Remedy> remedies_for(const Baseline& baseline);

/// Several as one. None is the baseline.
Remedy combine(const std::vector<Remedy>& remedies);

}  // namespace gpuprobe::trials

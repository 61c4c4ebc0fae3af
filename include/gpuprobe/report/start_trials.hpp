// What `run --what-if` tried on the command, and what worked.
#pragma once

#include "gpuprobe/report/comparison.hpp"
#include "gpuprobe/report/profile.hpp"

namespace gpuprobe::report {

enum class StartRemedy {
  cache,
  bytecode,
  hub_offline,
  lazy_loading,
  one_gpu,
  thread_pools,
  combined,
  setting
};

constexpr auto names_of(StartRemedy /*tag*/) {
  return std::array{"cache",   "bytecode",     "hub_offline", "lazy_loading",
                    "one_gpu", "thread_pools", "combined",    "setting"};
}

enum class TrialOutcome { saves, no_effect, slower, failed, not_ready, skipped };

constexpr auto names_of(TrialOutcome /*tag*/) {
  return std::array{"saves", "no_effect", "slower", "failed", "not_ready", "skipped"};
}

struct StartTrial {
  Extensible<StartRemedy> name;
  std::string label;
  TrialOutcome outcome = TrialOutcome::skipped;
  Millis at_most{};
  Samples samples;
  std::optional<Comparison> time;
  std::string note;
  std::string last_output;
  std::optional<std::string> price;
  Strings commands;
  std::optional<Comparison> cause;

  /// Zero unless the saving is beyond the noise.
  [[nodiscard]] Millis saving() const {
    return outcome == TrialOutcome::saves && time ? time->before - time->after : Millis{};
  }

  /// Whether its cause got shorter by more than the noise of the whole start.
  [[nodiscard]] bool total_would_show_gain() const {
    return time && cause && cause->change == Change::faster && cause->before - cause->after > time->noise;
  }

  static void fields(auto& self, auto&& visit) {
    visit("name", self.name,
          "cache, bytecode, hub_offline, lazy_loading, one_gpu, thread_pools, setting or combined.");
    visit("label", self.label, "The same for people.", vocabulary);
    visit("outcome", self.outcome, "A difference inside the noise is no_effect.");
    visit("at_most_ms", self.at_most, "The part of the baseline that it bears on.");
    visit("samples_ms", self.samples,
          "The time to ready in each start that had it, perhaps among other remedies.");
    visit("time", self.time,
          "Those against starts without it; null unless it was measured and never failed.");
    visit("note", self.note, "Why it failed or was skipped, or what to know about its saving.");
    visit("last_output", self.last_output, "The last line that a failed start wrote.");
    visit("price", self.price, "What it costs the program. Such a remedy is never in a recipe.", vocabulary);
    visit("commands", self.commands,
          "Lines that apply it alone: for a shell, or for a Dockerfile if the command starts a container.");
    visit("cause", self.cause, "The time of the cause that it removes, without it and with it.", added);
  }
};

struct Recipe {
  Strings commands;

  static void fields(auto& self, auto&& visit) { visit("commands", self.commands, "Its lines."); }
};

/// The volume on which a Dockerfile keeps its caches.
struct CacheVolume {
  std::string folder;
  bool needs_gpu = false;
  std::optional<std::uint64_t> option_position;

  static void fields(auto& self, auto&& visit) {
    visit("folder", self.folder, "Where it is mounted.", vocabulary);
    visit("needs_gpu", self.needs_gpu, "Whether the start that fills it uses CUDA.");
    visit("option_position", self.option_position,
          "If the command starts a container: how many of its words come before the options of `run`.");
  }
};

/// What --bake wrote.
struct Baked {
  std::string directory;
  std::uint64_t bytes = 0;
  Strings gpus;
  std::optional<std::string> driver;
  Strings left_out;
  Strings commands;

  /// A sentence on the machines for which the caches hold.
  [[nodiscard]] std::string validity() const;

  static void fields(auto& self, auto&& visit) {
    visit("directory", self.directory, "It holds the Dockerfile and the caches.");
    visit("bytes", self.bytes, "The size of the caches.");
    visit("gpus", self.gpus, "The GPU models that they were filled on.", vocabulary);
    visit("driver", self.driver, "The version of the driver that they were filled with.", vocabulary);
    visit("left_out", self.left_out,
          "Files of the caches that hold weights, or the value of a secret variable.");
    visit("commands", self.commands, "The line that builds the image.");
  }
};

/// The start outside a container, with the user's own caches.
struct StartAsItIs {
  Millis time{};
  bool fills_caches = false;

  static void fields(auto& self, auto&& visit) {
    visit("time_ms", self.time, "Its time to ready. It is the baseline's if those caches are empty too.");
    visit("fills_caches", self.fills_caches,
          "Whether such a start adds to caches, so that the next is faster.");
  }
};

/// The fastest start that was measured with remedies that have no price.
struct BestStart {
  Strings remedies;
  Comparison time;
  Recipe dockerfile;
  Recipe shell;
  std::vector<Cause> left;
  std::optional<CacheVolume> volume;
  std::optional<Baked> baked;

  static void fields(auto& self, auto&& visit) {
    visit("remedies", self.remedies, "The labels of the remedies.", vocabulary);
    visit("time", self.time, "The time to ready with them, against the baseline.");
    visit("dockerfile", self.dockerfile, "Applies them to an image.");
    visit("shell", self.shell, "Applies them in a shell; empty if the command starts a container.");
    visit("left", self.left, "Where the time of such a start still goes, most first.");
    visit("volume", self.volume, "What the last line of the Dockerfile fills.", added);
    visit("baked", self.baked, "From --bake.", added);
  }
};

enum class TrialsEnding { finished, time_limit, interrupted, no_baseline };

constexpr auto names_of(TrialsEnding /*tag*/) {
  return std::array{"finished", "time_limit", "interrupted", "no_baseline"};
}

struct StartTrials {
  TrialsEnding ending = TrialsEnding::finished;
  std::uint64_t start_count = 0;
  Strings emptied_caches;
  Strings lasting_caches;
  Samples baseline;
  std::vector<StartTrial> trials;
  std::optional<StartTrial> combined;
  std::optional<BestStart> best;
  Strings placed_caches;
  std::optional<StartAsItIs> as_it_is;

  static void fields(auto& self, auto&& visit) {
    visit("ending", self.ending, "no_baseline if a start without remedies failed or was never ready.");
    visit("start_count", self.start_count, "How often the command was started.");
    visit("emptied_caches", self.emptied_caches, "The caches in play that a new container would find empty.",
          vocabulary);
    visit("lasting_caches", self.lasting_caches, "Those that it would find filled.", vocabulary);
    visit("baseline_ms", self.baseline, "The time to ready without remedies, in each start that counts.");
    visit("trials", self.trials, "Each remedy, best first.");
    visit("combined", self.combined, "Those without a cost, together; null unless there were several.");
    visit("best", self.best, "What to apply; null if nothing without a cost helped.");
    visit("placed_caches", self.placed_caches,
          "The variables of the caches that the command places itself, and that no trial could empty.",
          vocabulary, added);
    visit("as_it_is", self.as_it_is, "Null in a container, or if it was not measured.", added);
  }
};

}  // namespace gpuprobe::report

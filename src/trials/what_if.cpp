#include "gpuprobe/trials/what_if.hpp"

#include "gpuprobe/host/host.hpp"
#include "gpuprobe/report/fill_command.hpp"
#include "gpuprobe/report/statistics.hpp"
#include "gpuprobe/trials/bake.hpp"
#include "gpuprobe/trials/baseline_caches.hpp"
#include "gpuprobe/trials/cache_remedies.hpp"
#include "gpuprobe/trials/thresholds.hpp"
#include "gpuprobe/trials/trial_runner.hpp"
#include "gpuprobe/util/error.hpp"
#include "gpuprobe/util/ranges.hpp"
#include "gpuprobe/util/terminal.hpp"

namespace gpuprobe::trials {
namespace {

/// Where a container has the caches, in the trials and once they are baked.
constexpr const char* kept_folder_in_container = "/opt/start-cache";

/// Savings first, then what was measured, then what failed, then what was not tried.
void rank(std::vector<report::StartTrial>& trials) {
  std::stable_sort(
      trials.begin(), trials.end(), [](const report::StartTrial& a, const report::StartTrial& b) {
        return std::pair(a.outcome, a.price.has_value()) < std::pair(b.outcome, b.price.has_value());
      });
}

bool adds_to_caches(const report::Start& start, const Environment& environment) {
  const report::Profile& profile = start.profile.value();
  const bool writes_bytecode = !environment.contains(no_bytecode_variable) &&
                               profile.source_compilation >= least_saving(start.explained());
  return writes_bytecode || start.cache_stores != 0 ||
         any_where(profile.caches, [](const report::FrameworkCache& cache) {
           return cache.outcome != report::CacheOutcome::hit && cache.new_entries != 0;
         });
}

CacheSet caches_in_play(const report::Start& start) {
  CacheSet in_play;
  for (const cuda::CacheInfo& cache : cuda::framework_caches()) {
    if (cache_in(start, cache.id) != nullptr) {
      in_play.insert(cache.id);
    }
  }
  if (start.cache_hits != 0 || time_of_kind(start.profile.value(), report::CauseKind::ptx_jit) > Millis{}) {
    in_play.insert(cuda::CacheId::driver);
  }
  return in_play;
}

class WhatIfRun {
 public:
  WhatIfRun(const WhatIfOptions& options, record::Launcher& launcher, TempDir& scratch,
            record::SignalRelay& relay)
      : options_(options),
        launcher_(launcher),
        scratch_(scratch),
        container_(launcher.container()),
        environment_(launcher.environment()),
        folder_for_image_(bakes() && container_ == nullptr ? std::make_unique<FolderForImage>() : nullptr),
        kept_{folder_for_image_ ? folder_for_image_->path() : scratch.make_subdirectory(),
              kept_folder_in_container},
        caches_(container_ != nullptr ? caches_of_container(environment_)
                                      : caches_of_process(environment_, bakes())),
        runner_(options, launcher, relay, kept_) {}

  WhatIfResult run() {
    log_line("--what-if starts the command several times. Whatever it does, it does at each start.");
    Attempt first = start_baseline(true);
    first_wall_ = first.start.wall;
    if (first.succeeded() && !caches_->accept_first({result_.baseline, first.start, kept_.source})) {
      in_play_ = caches_in_play(first.start);
      log_line("That start filled caches that the later ones will find, so the next one is the baseline.");
      for (const std::string& name : list_directory(kept_.source)) {
        fs::remove_all(kept_.source / name);
      }
      first = start_baseline(false);
    }
    if (first.succeeded()) {
      try_remedies_after(first);
    } else if (first.interrupted) {
      result_.trials.ending = report::TrialsEnding::interrupted;
    } else {
      result_.trials.ending =
          time_left() > Millis{} ? report::TrialsEnding::no_baseline : report::TrialsEnding::time_limit;
    }
    if (bakes() && !result_.trials.best) {
      log_line("Nothing was baked, since no remedy without a cost was shown to help.");
    }
    result_.trials.start_count = runner_.start_count();
    return std::move(result_);
  }

 private:
  [[nodiscard]] bool bakes() const { return options_.request.bake_directory.has_value(); }
  [[nodiscard]] bool is_outside_containers() const {
    return container_ == nullptr && !host::container_runtime();
  }
  [[nodiscard]] Millis hang_limit() const { return baselines_of_hang * first_wall_ + margin_of_hang; }

  [[nodiscard]] Millis time_left() const {
    const Millis by_default = std::max(least_time_limit, baselines_in_all * first_wall_);
    return options_.request.time_limit.value_or(by_default) - spent_.elapsed();
  }

  /// As a function of what a baseline takes.
  [[nodiscard]] std::function<Millis(Millis)> time_for_optional_starts(Millis reserve) const {
    if (options_.request.time_limit) {
      return [left = time_left() - reserve](Millis /*baseline*/) { return left; };
    }
    // A first start that filled the user's caches was the cold one.
    const Millis cold = runner_.start_count() > 1 ? first_wall_ : Millis{};
    return [cold, gone = spent_.elapsed() + reserve](Millis baseline) {
      return std::max(least_time_for_optional_starts,
                      baselines_for_optional_starts * std::max(baseline, cold)) -
             gone;
    };
  }

  /// What it writes to its private folders serves the trials that keep those caches.
  Attempt start_baseline(bool shows_output) {
    options_.rewind_input();
    result_.baseline_settings = caches_->settings_beside({}, kept_.source);
    auto [attempt, recording] = runner_.start({.activity = "baseline",
                                               .settings = result_.baseline_settings,
                                               .limit = time_left(),
                                               .shows_output = shows_output});
    result_.baseline = std::move(recording);
    return std::move(attempt);
  }

  Attempt start_later(const TrialStart& trial) {
    options_.rewind_input();
    try {
      return runner_.start(trial).first;
    } catch (const Error& error) {
      // Such as a port that has not been given up. What was measured so far is still worth reporting.
      log_line(error.what());
      return {.last_output = error.what()};
    }
  }

  Attempt start_trial(const Remedy& remedy, const std::string& activity, Millis limit) {
    const fs::path root = scratch_.make_subdirectory();
    Attempt attempt = start_later({.activity = activity,
                                   .remedy = remedy,
                                   .settings = caches_->settings_beside(remedy, root),
                                   .limit = limit,
                                   .own_root = root});
    std::error_code ignored;
    fs::remove_all(root, ignored);
    return attempt;
  }

  /// Names the caches in play in the report, and returns those that the baseline found empty.
  CacheSet note_caches_in_play(const report::Start& start, const CacheUse& use) {
    CacheSet emptied;
    in_play_.merge(caches_in_play(start));
    // The driver writes an index even if it compiles nothing.
    std::copy_if(use.filled.begin(), use.filled.end(), std::inserter(in_play_, in_play_.end()),
                 [](cuda::CacheId id) { return id != cuda::CacheId::driver; });
    for (const cuda::CacheId id : in_play_) {
      const cuda::CacheInfo& cache = cuda::cache_info(id);
      const std::string name(id == cuda::CacheId::driver ? "the driver" : cache.name);
      if (use.placed.contains(cache.id)) {
        result_.trials.placed_caches.emplace_back(cache.variable);
      } else if (use.lasting.contains(cache.id)) {
        result_.trials.lasting_caches.push_back(name);
      } else {
        result_.trials.emptied_caches.push_back(name);
        emptied.insert(cache.id);
      }
    }
    return emptied;
  }

  void tell_plan(const Attempt& first, const std::vector<Remedy>& remedies) const {
    if (!any_where(remedies, [](const Remedy& remedy) { return !remedy.skipped; })) {
      return;
    }
    for (const Remedy& remedy : remedies) {
      if (!remedy.skipped) {
        log_line(fmt::format("To try: {}, for up to {}.", remedy.label, format_duration(remedy.at_most)));
      }
    }
    const Millis first_answer = time_to_first_answer(first, remedies);
    if (first_answer > time_left()) {
      log_line("That does not fit into the limit, so the result will be partial; raise --time-limit.");
      return;
    }
    log_line(fmt::format("A first answer takes about {}, and checking it up to {} more.",
                         format_duration(first_answer),
                         format_duration(std::max(
                             time_for_optional_starts(first_answer)(first.start.explained()), Millis{}))));
    log_line("The command's output is now hidden. Ctrl-C reports what is known by then.");
  }

  void try_remedies_after(const Attempt& first) {
    const CacheUse use = caches_->use_by({result_.baseline, first.start, kept_.source});
    CacheSet emptied = note_caches_in_play(first.start, use);
    const bool has_emptied = !emptied.empty();
    emptied.insert(use.imported.begin(), use.imported.end());
    std::erase_if(emptied, [&](cuda::CacheId id) { return use.lasting.contains(id); });
    const bool own_start_differs =
        is_outside_containers() && has_emptied && user_has_entries(emptied, environment_);

    const std::vector<Remedy> remedies = pick_remedies(first.start, use);
    tell_plan(first, remedies);
    const Millis for_own_start = own_start_differs ? first.spent / 2 : Millis{};
    const TimeLimits limits{time_left(), time_for_optional_starts(for_own_start), hang_limit()};
    note_result(remedies, first.start,
                run_experiment(first, remedies, limits,
                               [&](const Remedy& remedy, const std::string& activity, Millis limit) {
                                 return start_trial(remedy, activity, limit);
                               }));

    if (own_start_differs) {
      start_as_it_is();
    } else if (is_outside_containers() && (has_emptied || result_.trials.best)) {
      result_.trials.as_it_is = {report::median(result_.trials.baseline),
                                 adds_to_caches(first.start, environment_)};
    }
  }

  [[nodiscard]] std::vector<Remedy> pick_remedies(const report::Start& start, const CacheUse& use) const {
    const auto& driver = result_.baseline.driver;
    std::vector<Remedy> remedies = remedies_for({.start = start,
                                                 .environment = environment_,
                                                 .caches = use,
                                                 .writes_no_bytecode = container_ == nullptr,
                                                 .eager_driver = driver && driver->lazy_loading == false,
                                                 .count_gpus = options_.count_gpus});
    // A baked image must not wait for a volume to be filled again.
    for (Remedy& remedy : remedies) {
      for (KeptFolder& folder : remedy.folders) {
        folder.lasts = folder.lasts && !bakes();
      }
    }
    return remedies;
  }

  void start_as_it_is() {
    report::StartTrials& trials = result_.trials;
    if (trials.ending == report::TrialsEnding::interrupted || time_left() <= Millis{}) {
      return;
    }
    const Attempt own = start_later({.activity = "as it is, with your own caches",
                                     .settings = {{no_bytecode_variable, "1"}},
                                     .limit = std::min(hang_limit(), time_left())});
    if (own.succeeded()) {
      trials.as_it_is = {own.start.explained(), adds_to_caches(own.start, environment_)};
    }
  }

  [[nodiscard]] std::string fill_line() const {
    const record::Until& until = options_.start.until;
    return report::fill_command(options_.start.command, until.when, until.condition);
  }

  [[nodiscard]] Image image_of_baseline() const {
    const Strings generated{launcher_.path_of(kept_), scratch_.path()};
    return describe_image(result_.baseline, container_,
                          imported_sources(kept_.source / bytecode_folder, generated));
  }

  void complete_trial(const Remedy& remedy, const Image& image, report::StartTrial& trial) const {
    if (container_ == nullptr) {
      trial.commands = shell_lines({remedy}, fill_line());
    } else if (remedy.folders.empty()) {
      trial.commands = dockerfile_lines({remedy}, image, "");
    }
    const KeptFolder* unused = first_where(
        remedy.folders, [&](const KeptFolder& folder) { return !holds_files(kept_.source / folder.name); });
    if (trial.outcome == report::TrialOutcome::no_effect && unused != nullptr) {
      trial.note = fmt::format("Nothing was written where {} pointed. The command may set it itself.",
                               unused->variable);
    }
  }

  void note_result(const std::vector<Remedy>& remedies, const report::Start& baseline,
                   ExperimentResult found) {
    const Image image = image_of_baseline();
    for (std::size_t at = 0; at < remedies.size(); ++at) {
      if (!remedies[at].skipped) {
        complete_trial(remedies[at], image, found.trials[at]);
      }
    }
    rank(found.trials);
    report::StartTrials& trials = result_.trials;
    trials.ending = found.ending;
    trials.baseline = std::move(found.baseline);
    trials.trials = std::move(found.trials);
    trials.combined = std::move(found.combined);
    if (found.winners) {
      trials.best = best_start(*found.winners, image, baseline.cuda_seen);
    }
    if (found.winners && bakes()) {
      bake_winners(found.winners->remedies, image);
    }
  }

  [[nodiscard]] report::BestStart best_start(const Winners& winners, const Image& image,
                                             bool needs_gpu) const {
    report::BestStart best{.time = winners.time, .left = winners.left};
    for (const Remedy& remedy : winners.remedies) {
      best.remedies.push_back(remedy.label);
    }
    std::string fill = fill_line();
    if (container_ == nullptr) {
      best.shell.commands = shell_lines(winners.remedies, fill);
    }
    if (!added_folders(winners.remedies, image).empty()) {
      best.volume = {.folder = image.folder, .needs_gpu = needs_gpu};
      if (container_ != nullptr) {
        best.volume->option_position = container_->engine.size() + 1;
      }
      const record::Until& until = options_.start.until;
      fill = report::fill_command(options_.start.command, until.when, until.condition, *best.volume);
    }
    best.dockerfile.commands = dockerfile_lines(winners.remedies, image, fill);
    return best;
  }

  /// A failure does not cost the report.
  void bake_winners(const std::vector<Remedy>& remedies, Image image) {
    image.folder = launcher_.path_of(kept_);
    try {
      result_.trials.best->baked =
          bake({remedies, image, kept_.source, result_.baseline, container_, environment_},
               *options_.request.bake_directory);
    } catch (const Error& error) {
      result_.error = error.what();
    }
  }

  const WhatIfOptions& options_;
  record::Launcher& launcher_;
  TempDir& scratch_;
  const record::ContainerFacts* container_;
  const Environment& environment_;
  const Stopwatch spent_;
  std::unique_ptr<FolderForImage> folder_for_image_;
  /// Holds the folders of the remedies.
  record::SharedFolder kept_;
  std::unique_ptr<BaselineCaches> caches_;
  TrialRunner runner_;
  /// Zero until the first start has ended.
  Millis first_wall_{};
  /// A hit can be too brief to show, so this also has the caches of a first start that was no baseline.
  CacheSet in_play_;
  WhatIfResult result_;
};

}  // namespace

WhatIfResult try_remedies(const WhatIfOptions& options, record::Launcher& launcher, TempDir& scratch,
                          record::SignalRelay& relay) {
  if (options.request.bake_directory) {
    check_bake_directory(*options.request.bake_directory);
  }
  return WhatIfRun(options, launcher, scratch, relay).run();
}

}  // namespace gpuprobe::trials

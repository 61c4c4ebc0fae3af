#include "gpuprobe/render/trial_sections.hpp"

#include "gpuprobe/render/sections.hpp"
#include "gpuprobe/report/statistics.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::render {
namespace {

constexpr double least_share_left = 0.05;
/// As a share of the promised time.
constexpr double notable_range = 0.15;

std::string baseline_text(const StartTrials& what_if) {
  Strings sentences{fmt::format("The command was started {}.",
                                what_if.start_count == 1 ? "once" : counted(what_if.start_count, "time"))};
  if (!what_if.emptied_caches.empty()) {
    sentences.push_back(fmt::format("The baseline is a new container, which has nothing cached for {}.",
                                    listing(what_if.emptied_caches)));
  }
  if (!what_if.lasting_caches.empty()) {
    sentences.push_back(fmt::format("What is cached for {} outlives a container, so the baseline has it.",
                                    listing(what_if.lasting_caches)));
  }
  if (!what_if.placed_caches.empty()) {
    sentences.push_back(fmt::format(
        "The command sets {} itself, so every start used that cache, and the baseline has it filled. A new "
        "container has it only if it is on a volume.",
        listing(what_if.placed_caches)));
  }
  if (what_if.ending == TrialsEnding::time_limit) {
    sentences.emplace_back(
        "The time limit cut the trials short, so a saving may be missing; raise --time-limit.");
  } else if (what_if.ending == TrialsEnding::interrupted) {
    sentences.emplace_back("The trials were interrupted, so a saving may be missing.");
  } else if (what_if.ending == TrialsEnding::no_baseline) {
    sentences.emplace_back(
        "A start without remedies failed or was never ready, so there is nothing to compare with.");
  }
  return join(sentences, " ");
}

/// What it could save, if no effect was seen and none could have been.
std::optional<Millis> saving_lost_in_noise(const StartTrial& trial) {
  if (trial.outcome != TrialOutcome::no_effect || !trial.time || trial.total_would_show_gain()) {
    return std::nullopt;
  }
  if (!trial.cause) {
    return trial.time->noise > trial.at_most ? std::optional(trial.at_most) : std::nullopt;
  }
  const Comparison& cause = *trial.cause;
  if (cause.change == Change::faster) {
    return cause.before - cause.after;
  }
  return cause.before > Millis{} && cause.noise >= cause.before ? std::optional(cause.before) : std::nullopt;
}

std::string outcome_text(const StartTrial& trial) {
  const Comparison time = trial.time.value_or(Comparison());
  switch (trial.outcome) {
    case TrialOutcome::saves:
      return "saves " + format_duration(trial.saving());
    case TrialOutcome::slower:
      return "costs " + format_duration(time.after - time.before);
    case TrialOutcome::no_effect:
      return saving_lost_in_noise(trial) ? "cannot tell" : "no effect";
    case TrialOutcome::failed:
      return "failed";
    case TrialOutcome::not_ready:
      return "not ready";
    case TrialOutcome::skipped:
      break;
  }
  return "not tried";
}

Table::Row start_trial_row(const StartTrial& trial) {
  if (trial.outcome == TrialOutcome::skipped) {
    return {.cells = {trial.label}, .note = "not tried: " + trial.note};
  }
  if (!trial.time) {
    return {{trial.label, "", "", outcome_text(trial), ""}};
  }
  return {{trial.label, std::to_string(trial.samples.size()), format_duration(trial.time->after),
           outcome_text(trial), "±" + format_duration(trial.time->noise)}};
}

Table totals_table(const StartTrials& what_if) {
  Table table{{text_column("remedy"), number_column("starts"), number_column("ready"), text_column("result"),
               number_column("noise")}};
  table.rows.push_back(
      {{what_if.as_it_is ? "none, in a new container" : "none (baseline)",
        std::to_string(what_if.baseline.size()), format_duration(median(what_if.baseline)), "", ""}});
  if (what_if.as_it_is) {
    table.rows.push_back({{"none, as it is here", "", format_duration(what_if.as_it_is->time), "", ""}});
  }
  if (what_if.combined) {
    table.rows.push_back(start_trial_row(*what_if.combined));
  }
  for (const StartTrial& trial : what_if.trials) {
    const bool has_the_times_of_all = what_if.combined && trial.samples == what_if.combined->samples;
    if (!trial.cause || !has_the_times_of_all) {
      table.rows.push_back(start_trial_row(trial));
    }
  }
  return table;
}

/// Causes overlap, so their differences are no savings to add up.
std::string verdict_text(const StartTrial& trial) {
  return trial.outcome == TrialOutcome::saves ? "works" : outcome_text(trial);
}

Table causes_table(const StartTrials& what_if) {
  Table table{{text_column("remedy"), number_column("its cause took"), number_column("with it"),
               text_column("result")}};
  for (const StartTrial& trial : what_if.trials) {
    if (trial.cause) {
      const std::string after = trial.cause->after == Millis{} ? "none" : format_duration(trial.cause->after);
      table.rows.push_back({{trial.label, format_duration(trial.cause->before), after, verdict_text(trial)}});
    }
  }
  return table;
}

void add_remarks(const StartTrial& trial, Section& section) {
  if (trial.time && !trial.note.empty()) {
    section.blocks.emplace_back(Paragraph{trial.note});
  }
  if (trial.outcome == TrialOutcome::failed || trial.outcome == TrialOutcome::not_ready) {
    const std::string output = trial.last_output.empty() ? "" : " Its last line was: " + trial.last_output;
    section.blocks.emplace_back(Paragraph{fmt::format("With {}, {}.{}", trial.label, trial.note, output)});
  } else if (trial.outcome == TrialOutcome::saves && trial.price && trial.time) {
    append(section.blocks, priced_remedy(trial.label, *trial.time, *trial.price, trial.commands));
  } else if (const auto saving = saving_lost_in_noise(trial)) {
    section.blocks.emplace_back(
        Paragraph{fmt::format("For {}, the noise hides the {} that it could save. A quieter "
                              "machine, or more time, would tell.",
                              trial.label, format_duration(*saving))});
  }
}

Section trials_section(const StartTrials& what_if) {
  Section section{"What if", {Paragraph{baseline_text(what_if)}}, Section::Weight::main, true};
  if (what_if.trials.empty() || what_if.baseline.empty()) {
    return section;
  }
  add_table(section, totals_table(what_if));
  if (Table causes = causes_table(what_if); !causes.rows.empty()) {
    add_table(section, std::move(causes));
  }
  for (const StartTrial& trial : what_if.trials) {
    add_remarks(trial, section);
  }
  if (what_if.combined) {
    add_remarks(*what_if.combined, section);
  }
  return section;
}

bool is_applied(const StartTrial& trial) { return trial.outcome == TrialOutcome::saves && !trial.price; }

/// The starts whose median is the promise.
Samples promised_starts(const StartTrials& what_if) {
  if (what_if.combined) {
    return what_if.combined->samples;
  }
  const StartTrial* only = first_where(what_if.trials, is_applied);
  return only != nullptr ? only->samples : Samples();
}

std::string promise_text(const StartTrials& what_if, const BestStart& best) {
  Strings sentences{fmt::format("With {}, a new container takes {} instead of {}.", listing(best.remedies),
                                format_duration(best.time.after), format_duration(best.time.before))};
  if (const Samples starts = promised_starts(what_if); !starts.empty()) {
    const auto [fastest, slowest] = std::minmax_element(starts.begin(), starts.end());
    if (*slowest - *fastest > notable_range * best.time.after) {
      sentences.push_back(fmt::format("That is a median: the starts took from {} to {}.",
                                      format_duration(*fastest), format_duration(*slowest)));
    }
  }
  if (best.time.change == Change::inconclusive) {
    sentences.emplace_back("That difference is inside the noise, but the time of its causes is gone.");
  }
  if (what_if.as_it_is && what_if.as_it_is->time < 1.15 * best.time.after &&
      what_if.as_it_is->time < best.time.before) {
    sentences.emplace_back("The start as it is here is that fast already.");
  }
  return join(sentences, " ");
}

std::vector<Block> baked_blocks(const Baked& baked) {
  Strings sentences{baked.bytes == 0
                        ? fmt::format("{} holds a Dockerfile that applies that.", baked.directory)
                        : fmt::format("{} holds {} of caches, and a Dockerfile that adds them. {}",
                                      baked.directory, format_bytes(baked.bytes), baked.validity())};
  if (!baked.left_out.empty()) {
    sentences.push_back(fmt::format(
        "Left out, for holding weights or the value of a secret variable: {}. So the start may be slower.",
        listing(baked.left_out, 3)));
  }
  sentences.emplace_back("The build needs no GPU:");
  return {Paragraph{join(sentences, " ")}, Commands{baked.commands}};
}

Section recipe_section(const StartTrials& what_if, const BestStart& best) {
  Section section{"What to apply", {}, Section::Weight::main, true};
  if (best.baked) {
    section.blocks = {Paragraph{promise_text(what_if, best)}};
    append(section.blocks, baked_blocks(*best.baked));
  } else {
    section.blocks = {Paragraph{promise_text(what_if, best) + " In a Dockerfile:"},
                      Commands{best.dockerfile.commands}};
  }
  if (!best.shell.commands.empty()) {
    append(section.blocks, {Paragraph{"Or in a shell:"}, Commands{best.shell.commands}});
  }
  return section;
}

/// Whether a remedy that is not in the recipe bears on a notable part of what is left.
bool has_unused_remedy(const StartTrials& what_if, const BestStart& best) {
  return any_where(what_if.trials, [&](const StartTrial& trial) {
    return !is_applied(trial) && trial.at_most >= least_share_left * best.time.after;
  });
}

std::string what_would_remove(const CauseGroup& group, bool has_unused_remedy) {
  if (group.kind == CauseKind::weights || group.kind == CauseKind::storage) {
    return "That takes faster storage or smaller files.";
  }
  // A wait depends on the machine, and a library's function may have a setting.
  const bool is_in_library =
      any_where(group.causes, [](const Cause* cause) { return !cause->package.empty(); });
  if (has_unused_remedy || group.main_wait()) {
    return "";
  }
  if (group.kind == CauseKind::import) {
    return "To shorten that, import less, or later.";
  }
  return group.kind == CauseKind::function && !is_in_library
             ? "That is the program's own code: short of a snapshot, only a code change removes it."
             : "";
}

/// A restored process reads its weights again, and still needs its container and its peers.
bool snapshot_skips(CauseKind kind) {
  using enum CauseKind;
  return includes(std::array{interpreter, library_load, import, ptx_jit, compile, gpu_work, server_stage,
                             function, garbage_collection, child, host_work},
                  kind);
}

Section remainder_section(const StartTrials& what_if, const BestStart& best) {
  constexpr std::size_t most_groups = 4;
  constexpr std::size_t most_names = 3;
  Section section{"What is left", {}, Section::Weight::main, true};
  const Profile profile{.causes = best.left};
  Millis all{};
  Millis skipped{};
  for (const CauseGroup& group : cause_groups(profile)) {
    all += group.time;
    skipped += snapshot_skips(group.kind) ? group.time : Millis{};
    if (section.blocks.size() == most_groups || group.time < least_share_left * best.time.after) {
      continue;
    }
    Strings names;
    for (const Cause* cause : group.causes) {
      if (!cause->name.empty() && names.size() < most_names && cause->time >= 0.1 * group.time) {
        names.push_back(fmt::format("{} {}", cause->name, format_duration(cause->time)));
      }
    }
    const std::string parts = names.empty() ? "" : fmt::format(" ({})", join(names, ", "));
    const std::string text = fmt::format("{}: {}{}. {}", group.label, format_duration(group.time), parts,
                                         what_would_remove(group, has_unused_remedy(what_if, best)));
    section.blocks.emplace_back(Paragraph{std::string(trim(text))});
  }
  if (skipped >= Seconds(1)) {
    section.blocks.emplace_back(Paragraph{fmt::format(
        "A snapshot of the ready process, as with CRIU and cuda-checkpoint, would skip about {} of these {} "
        "(estimated). Restoring it takes time of its own.",
        format_duration(skipped), format_duration(all))});
  }
  return section;
}

}  // namespace

std::vector<Block> priced_remedy(const std::string& label, const Comparison& time, const std::string& price,
                                 const Strings& commands) {
  return {Paragraph{fmt::format("At a cost: {} saves {}, but {}. Only if that does no harm:", label,
                                format_duration(time.before - time.after), price)},
          Commands{commands}};
}

void add_start_trial_sections(const Report& report, Document& document) {
  if (!report.run || !report.run->what_if) {
    return;
  }
  const StartTrials& what_if = *report.run->what_if;
  document.sections.push_back(trials_section(what_if));
  if (what_if.best) {
    document.sections.push_back(recipe_section(what_if, *what_if.best));
    document.sections.push_back(remainder_section(what_if, *what_if.best));
  }
}

}  // namespace gpuprobe::render

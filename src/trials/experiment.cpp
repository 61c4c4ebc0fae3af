#include "gpuprobe/trials/experiment.hpp"

#include "gpuprobe/report/statistics.hpp"
#include "gpuprobe/trials/evidence.hpp"
#include "gpuprobe/trials/thresholds.hpp"
#include "gpuprobe/util/escape.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::trials {
namespace {

using report::TrialOutcome;
using report::TrialsEnding;

enum class Need { answer, optional };

Choice united(Choice choice, const Choice& more) {
  choice.insert(more.begin(), more.end());
  return choice;
}

Choice without(Choice choice, std::size_t remedy) {
  choice.erase(remedy);
  return choice;
}

std::vector<Remedy> remedies_in(const Choice& choice, const std::vector<Remedy>& all) {
  std::vector<Remedy> chosen;
  for (const std::size_t remedy : choice) {
    chosen.push_back(all[remedy]);
  }
  return chosen;
}

Choice free_remedies(const std::vector<Remedy>& remedies) {
  Choice free;
  for (std::size_t at = 0; at < remedies.size(); ++at) {
    if (!remedies[at].skipped && !remedies[at].price) {
      free.insert(at);
    }
  }
  return free;
}

/// Causes overlap, so their sum can exceed the start.
Millis least_cost(Millis cost, const Remedy& remedy) { return std::max(cost - remedy.at_most, cost / 4); }

void describe_failure(const Attempt& attempt, report::StartTrial& trial) {
  constexpr std::size_t longest_line = 200;
  const report::Start& start = attempt.start;
  const std::string time = format_duration(start.wall);
  if (start.signal) {
    trial.note = fmt::format("the command was killed by signal {} after {}", *start.signal, time);
  } else if (start.exit_status != 0) {
    trial.note = fmt::format("the command exited with status {} after {}", start.exit_status, time);
  } else if (start.ending == report::Ending::until) {
    trial.note = fmt::format("the command was not ready after {}, and was stopped", time);
  } else {
    trial.note = fmt::format("the command ended after {} without being ready", time);
  }
  trial.last_output = keep_head(valid_utf8(attempt.last_output), longest_line);
}

class Experiment {
 public:
  Experiment(const Attempt& first, const std::vector<Remedy>& remedies, TimeLimits limits,
             const Starter& start)
      : remedies_(remedies), evidence_(remedies), limits_(std::move(limits)), start_(start) {
    evidence_.add({}, first);
    candidates_ = free_remedies(remedies);
    for (const std::size_t remedy : candidates_) {
      if (remedies[remedy].needs_filling) {
        unfilled_.insert(remedy);
      }
    }
    if (!unfilled_.empty() && time_to_first_answer(first, remedies) > limits_.all_starts) {
      std::erase_if(candidates_, [&](std::size_t remedy) { return unfilled_.contains(remedy); });
      ending_ = TrialsEnding::time_limit;
    }
  }

  ExperimentResult run() {
    // A late failure of the chosen ones is evidence too, with which the next round splits them.
    do {
      chosen_.clear();
      steps_.clear();
      choose_among(candidates_);
      refine();
    } while (!chosen_.empty() && evidence_.failure(chosen_) != nullptr);
    return result();
  }

 private:
  [[nodiscard]] Remedy combined(const Choice& choice) const {
    return combine(remedies_in(choice, remedies_));
  }

  /// Savings against a baseline that has failed mean nothing, so that ends the trials too.
  [[nodiscard]] bool is_over() const {
    return ending_ == TrialsEnding::interrupted || ending_ == TrialsEnding::no_baseline;
  }

  bool has_time_for(Millis cost, Need need) {
    const Millis for_optional = limits_.optional_starts(report::median(evidence_.times({})));
    if (need == Need::optional && for_optional < limits_.all_starts) {
      return spent_ + cost <= for_optional;
    }
    if (spent_ + cost > limits_.all_starts) {
      ending_ = TrialsEnding::time_limit;
    }
    return spent_ + cost <= limits_.all_starts;
  }

  /// Nothing unless it succeeded. A start that was cut short by the user or the time limit is no failure.
  std::optional<Attempt> attempt(const Choice& choice, std::string_view purpose) {
    const Millis limit = std::min(limits_.one_start, limits_.all_starts - spent_);
    const Remedy remedy = combined(choice);
    Attempt result = start_(remedy, fmt::format("{}{}", remedy.label, purpose), limit);
    spent_ += result.spent;
    if (result.succeeded()) {
      return result;
    }
    if (result.interrupted) {
      ending_ = TrialsEnding::interrupted;
    } else if (result.start.wall >= limit && limit < limits_.one_start) {
      ending_ = TrialsEnding::time_limit;
    } else {
      evidence_.add(choice, result);
      ending_ = choice.empty() ? TrialsEnding::no_baseline : ending_;
    }
    return std::nullopt;
  }

  /// Adds one time, after a filling start if that is needed.
  bool sample(const Choice& choice, Need need) {
    const bool needs_filling = any_where(choice, [&](std::size_t one) { return unfilled_.contains(one); });
    const Millis most = evidence_.expected_cost(choice);
    const bool is_first_answer = need == Need::answer && evidence_.times(choice).empty();
    const Millis timed = is_first_answer ? least_cost(most, combined(choice)) : most;
    if (is_over() || evidence_.failure(choice) != nullptr ||
        !has_time_for((needs_filling ? most : Millis{}) + timed, need)) {
      return false;
    }
    if (needs_filling && !attempt(choice, ", filling")) {
      return false;
    }
    std::erase_if(unfilled_, [&](std::size_t one) { return choice.contains(one); });
    const std::optional<Attempt> result = attempt(choice, "");
    if (result) {
      evidence_.add(choice, *result);
    }
    return result.has_value();
  }

  bool sample_up_to(std::size_t count, const Choice& choice, Need need) {
    while (evidence_.times(choice).size() < count) {
      if (!sample(choice, need)) {
        return false;
      }
    }
    return true;
  }

  [[nodiscard]] bool noise_could_hide_saving(const Step& step) const {
    if (evidence_.outcome(step) != TrialOutcome::no_effect) {
      return false;
    }
    const report::Comparison time = evidence_.compare_totals(step);
    return time.before - time.after + time.noise > 2.5 * evidence_.least_saving();
  }

  /// Both ends take turns until the difference is clear, or too small to matter.
  void settle(const Step& step) {
    for (std::size_t count = samples_to_reject; count <= most_samples && noise_could_hide_saving(step);
         ++count) {
      if (!sample_up_to(count, step.from, Need::optional) || !sample_up_to(count, step.to, Need::optional)) {
        return;
      }
    }
  }

  /// Caches seldom do harm, so they stay together and come first.
  [[nodiscard]] std::pair<Choice, Choice> halves(const Choice& candidates) const {
    Choice first = candidates;
    std::erase_if(first, [&](std::size_t remedy) { return remedies_[remedy].folders.empty(); });
    if (first.empty() || first == candidates) {
      first = {*candidates.begin()};
    }
    Choice second = candidates;
    std::erase_if(second, [&](std::size_t remedy) { return first.contains(remedy); });
    return {first, second};
  }

  /// Adds the candidates to the chosen ones, or as many of them as do no harm.
  void choose_among(const Choice& candidates) {
    if (candidates.empty()) {
      return;
    }
    const Step step{chosen_, united(chosen_, candidates)};
    if (sample_up_to(1, step.to, Need::answer) && evidence_.outcome(step) != TrialOutcome::saves) {
      sample_up_to(samples_to_reject, step.from, Need::answer);
      sample_up_to(samples_to_reject, step.to, Need::answer);
      settle(step);
    }
    const TrialOutcome outcome = evidence_.outcome(step);
    const bool is_harmless = outcome == TrialOutcome::no_effect && evidence_.proven_saving(step) == Millis{};
    if (outcome == TrialOutcome::saves || is_harmless) {
      chosen_ = step.to;
    } else if (candidates.size() == 1) {
      steps_[*candidates.begin()] = step;
    } else if (outcome != TrialOutcome::skipped) {
      const auto [first, second] = halves(candidates);
      choose_among(first);
      choose_among(second);
    }
  }

  [[nodiscard]] bool chosen_ones_save() const {
    return !chosen_.empty() && evidence_.outcome({{}, chosen_}) == TrialOutcome::saves;
  }

  [[nodiscard]] bool removed_its_cause(std::size_t remedy) const {
    return evidence_.compare_cause(remedy, {{}, chosen_}).change == report::Change::faster;
  }

  /// Each is measured on top of those without a cost.
  void try_priced_remedies(std::size_t count) {
    const Choice base = chosen_ones_save() ? chosen_ : Choice();
    const Need need = base.empty() ? Need::answer : Need::optional;
    for (std::size_t at = 0; at < remedies_.size(); ++at) {
      if (remedies_[at].price && !remedies_[at].skipped) {
        const Step& step = steps_.try_emplace(at, Step{base, united(base, {at})}).first->second;
        if (sample_up_to(count, step.to, need) && count > 1) {
          settle(step);
        }
      }
    }
  }

  /// A recipe is measured as it stands, so a remedy leaves it only after a start without that remedy.
  void drop_those_without_effect() {
    constexpr double tolerated_loss = 0.1;
    for (const std::size_t remedy : Choice(chosen_)) {
      const Step step{without(chosen_, remedy), chosen_};
      if (!chosen_ones_save() || step.from.empty() || removed_its_cause(remedy) ||
          !sample_up_to(1, step.from, Need::optional)) {
        continue;
      }
      settle(step);
      const report::Comparison time = evidence_.compare_totals(step);
      if (evidence_.outcome(step) != TrialOutcome::saves &&
          time.before <= (1 + tolerated_loss) * time.after &&
          evidence_.outcome({{}, step.from}) == TrialOutcome::saves) {
        steps_[remedy] = step;
        chosen_ = step.from;
      }
    }
  }

  /// The starts without the remedy come last, so one more with it shows whether the machine has got faster.
  bool costs_time(const Step& step) {
    if (!sample_up_to(samples_to_reject, step.from, Need::optional) ||
        evidence_.outcome(step) != TrialOutcome::slower) {
      return false;
    }
    return sample(step.to, Need::optional) && evidence_.outcome(step) == TrialOutcome::slower;
  }

  /// A setting can remove its cause and cost more elsewhere, which the savings of the others would hide.
  void drop_those_that_cost_time() {
    for (const std::size_t remedy : Choice(chosen_)) {
      const Step step{without(chosen_, remedy), chosen_};
      if (chosen_ones_save() && !step.from.empty() && remedies_[remedy].folders.empty() && costs_time(step)) {
        steps_[remedy] = step;
        chosen_ = step.from;
      }
    }
  }

  void sample_chosen_up_to(std::size_t count) {
    if (chosen_ones_save()) {
      sample_up_to(count, chosen_, Need::optional);
    }
  }

  /// In the order of their worth, since the time may end at any point.
  void refine() {
    if (chosen_ones_save()) {
      // What the first start left behind, such as a download, would count as a saving.
      if (evidence_.start_count({}) == 1) {
        sample({}, Need::optional);
      }
      settle({{}, chosen_});
    }
    sample_chosen_up_to(2);
    try_priced_remedies(1);
    drop_those_without_effect();
    sample_chosen_up_to(samples_of_promise);
    try_priced_remedies(samples_to_reject);
    drop_those_that_cost_time();
    sample_chosen_up_to(samples_of_promise);
  }

  [[nodiscard]] std::string why_not_measured() const {
    switch (ending_) {
      case TrialsEnding::no_baseline:
        return "a start without remedies failed";
      case TrialsEnding::interrupted:
        return "the trials were interrupted";
      case TrialsEnding::time_limit:
        return "the time limit left no room";
      case TrialsEnding::finished:
        break;
    }
    return "no time was left; --time-limit gives more";
  }

  [[nodiscard]] report::StartTrial trial_of(const Remedy& remedy, const Step& step) const {
    report::StartTrial trial{
        .name = remedy.kind, .label = remedy.label, .at_most = remedy.at_most, .price = remedy.price};
    if (!step.to.empty() && ending_ != TrialsEnding::no_baseline) {
      trial.outcome = evidence_.outcome(step);
      trial.samples = evidence_.times(step.to);
    }
    if (trial.outcome == TrialOutcome::skipped) {
      trial.note = remedy.skipped.value_or(why_not_measured());
    } else if (const Attempt* failure = evidence_.failure(step.to)) {
      describe_failure(*failure, trial);
    } else {
      trial.time = evidence_.compare_totals(step);
    }
    return trial;
  }

  [[nodiscard]] report::StartTrial judge(std::size_t at) const {
    const Remedy& remedy = remedies_[at];
    if (chosen_.contains(at)) {
      return judge_chosen(at);
    }
    const Step step = steps_.contains(at) ? steps_.at(at) : Step();
    report::StartTrial trial = trial_of(remedy, step);
    if (trial.time && remedy.price && !step.from.empty()) {
      trial.note = fmt::format("The times of {} are on top of the remedies without a cost.", remedy.label);
    }
    if (!trial.time) {
      return trial;
    }
    trial.cause = evidence_.compare_cause(at, step);
    if (trial.outcome == TrialOutcome::no_effect && trial.total_would_show_gain() && !remedy.price) {
      trial.note = fmt::format("With {}, its cause got shorter, but the start did not.", remedy.label);
    }
    return trial;
  }

  [[nodiscard]] report::StartTrial judge_chosen(std::size_t at) const {
    const Remedy& remedy = remedies_[at];
    report::StartTrial trial = trial_of(remedy, {{}, chosen_});
    if (trial.time) {
      trial.cause = evidence_.compare_cause(at, {{}, chosen_});
    }
    if (trial.outcome != TrialOutcome::saves) {
      return trial;
    }
    const Step last{without(chosen_, at), chosen_};
    if (removed_its_cause(at) || evidence_.outcome(last) == TrialOutcome::saves) {
      trial.note = remedy.caveat;
    } else {
      trial.outcome = TrialOutcome::no_effect;
      trial.note =
          fmt::format("The lines keep {}, since the promised time was measured with it.", remedy.label);
    }
    return trial;
  }

  [[nodiscard]] report::StartTrial judge_together(const Choice& choice) const {
    report::StartTrial trial = trial_of(combined(choice), {{}, choice});
    trial.label = fmt::format("{} together", counted(choice.size(), "remedy"));
    return trial;
  }

  [[nodiscard]] ExperimentResult result() const {
    ExperimentResult result{.ending = ending_, .baseline = evidence_.times({})};
    for (std::size_t at = 0; at < remedies_.size(); ++at) {
      result.trials.push_back(judge(at));
    }
    if (chosen_.size() > 1) {
      result.combined = judge_together(chosen_);
    } else if (chosen_.empty() && candidates_.size() > 1 && evidence_.failure(candidates_) != nullptr) {
      result.combined = judge_together(candidates_);
    }
    if (chosen_ones_save() && ending_ != TrialsEnding::no_baseline) {
      result.winners = Winners{remedies_in(chosen_, remedies_), evidence_.compare_totals({{}, chosen_}),
                               evidence_.typical_causes(chosen_)};
    }
    return result;
  }

  const std::vector<Remedy>& remedies_;
  Evidence evidence_;
  TimeLimits limits_;
  const Starter& start_;
  Choice candidates_;
  Choice unfilled_;
  /// The remedies for the recipe, as far as they are known.
  Choice chosen_;
  /// For each other remedy that was started, the step by which it is judged.
  std::map<std::size_t, Step> steps_;
  Millis spent_{};
  TrialsEnding ending_ = TrialsEnding::finished;
};

}  // namespace

Millis time_to_first_answer(const Attempt& first, const std::vector<Remedy>& remedies) {
  const Remedy all = combine(remedies_in(free_remedies(remedies), remedies));
  return (all.needs_filling ? first.spent : Millis{}) + least_cost(first.spent, all);
}

ExperimentResult run_experiment(const Attempt& first, const std::vector<Remedy>& remedies, TimeLimits limits,
                                const Starter& start) {
  return Experiment(first, remedies, std::move(limits), start).run();
}

}  // namespace gpuprobe::trials

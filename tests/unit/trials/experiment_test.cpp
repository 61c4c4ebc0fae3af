#include "gpuprobe/trials/experiment.hpp"

#include <gmock/gmock.h>

#include <random>

#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::trials {
namespace {

using report::TrialOutcome;
using report::TrialsEnding;
using testing::ElementsAre;
using testing::HasSubstr;

/// What a remedy does to the command, in seconds.
struct Effect {
  std::string label;
  double cause = 0;
  /// The part of its cause that it removes.
  double removes = 0;
  /// What it adds elsewhere.
  double adds = 0;
  bool is_cache = false;
  bool has_price = false;
};

Effect works(const std::string& label, double seconds) { return {label, seconds, seconds}; }
Effect cache(const std::string& label, double seconds) { return {label, seconds, seconds, 0, true}; }
Effect useless(const std::string& label, double seconds) { return {label, seconds}; }

Strings labels_of(const ExperimentResult& result) {
  Strings labels;
  for (const Remedy& remedy : result.winners ? result.winners->remedies : std::vector<Remedy>()) {
    labels.push_back(remedy.label);
  }
  return labels;
}

/// A command that takes 100 s without remedies.
struct ScriptedCommand {
  std::vector<Effect> effects;
  /// The machine's slowness in each start, in turn.
  std::vector<double> slowness{1};
  Millis time_limit = Seconds(3600);
  Millis for_optional_starts = Seconds(350);
  std::function<void(const Remedy&, Attempt&)> meddle = [](const Remedy&, Attempt&) {};
  Strings activities;
  std::size_t start_count = 0;
  /// Without the first start.
  Millis spent{};

  static Remedy remedy_for(const Effect& effect) {
    const auto time_of_cause = [label = effect.label](const report::Start& start) {
      return first_where(start.profile->causes, [&](const report::Cause& one) { return one.name == label; })
          ->time;
    };
    Remedy remedy{.label = effect.label,
                  .time_of_cause = time_of_cause,
                  .at_most = Seconds(effect.cause),
                  .settings = {{effect.label, "1"}},
                  .needs_filling = effect.is_cache};
    if (effect.is_cache) {
      remedy.folders = {{effect.label, effect.label}};
    }
    if (effect.has_price) {
      remedy.price = "it costs throughput";
    }
    return remedy;
  }

  Attempt start(const Remedy& remedy, bool is_filling) {
    const double factor = slowness[start_count++ % slowness.size()];
    double seconds = 100;
    report::Profile profile;
    for (const Effect& effect : effects) {
      const bool applies = remedy.settings.contains(effect.label) && !(is_filling && effect.is_cache);
      seconds += applies ? effect.adds - effect.removes : 0;
      profile.causes.push_back(
          {.name = effect.label, .time = Seconds(factor * (effect.cause - (applies ? effect.removes : 0)))});
    }
    const Millis time = Seconds(factor * seconds);
    return {.start = {.wall = time, .ready = time, .profile = profile}, .spent = time};
  }

  ExperimentResult run() {
    std::vector<Remedy> remedies;
    std::transform(effects.begin(), effects.end(), std::back_inserter(remedies), remedy_for);
    const TimeLimits limits{time_limit, [&](Millis /*baseline*/) { return for_optional_starts; },
                            Seconds(300)};
    return run_experiment(start({}, false), remedies, limits,
                          [&](const Remedy& remedy, const std::string& activity, Millis limit) {
                            activities.push_back(activity);
                            Attempt attempt = start(remedy, activity.ends_with("filling"));
                            if (attempt.spent > limit) {
                              attempt = {.start = {.ending = report::Ending::until, .wall = limit},
                                         .spent = limit};
                            }
                            meddle(remedy, attempt);
                            spent += attempt.spent;
                            return attempt;
                          });
  }

  ExperimentResult run_with_time_to_spare() {
    for_optional_starts = time_limit;
    return run();
  }
};

/// The shape of vLLM's start.
std::vector<Effect> server() {
  return {cache("bytecode", 28),
          cache("vLLM", 25),
          cache("Triton", 13),
          works("fork", 7),
          {"eager", 5, 5, 0, false, true}};
}

TEST(Experiment, TheAnswerComesFirst) {
  ScriptedCommand command{server()};
  const auto result = command.run();
  EXPECT_EQ(command.activities.at(0), "bytecode, vLLM, Triton and fork, filling");
  EXPECT_EQ(command.activities.at(1), "bytecode, vLLM, Triton and fork");
  EXPECT_EQ(result.winners.value().time.after, Seconds(27));
  EXPECT_EQ(result.combined.value().outcome, TrialOutcome::saves);
  EXPECT_EQ(result.ending, TrialsEnding::finished);
  EXPECT_LE(command.spent, command.for_optional_starts);
}

TEST(Experiment, EachRemedyIsJudgedByItsCauseWhileTheHostDriftsByAThird) {
  for (const auto& slowness : {std::vector{1.0, 1.33}, std::vector{1.33, 1.0}, std::vector{1.0, 1.0, 1.33}}) {
    ScriptedCommand command{server(), slowness};
    const auto result = command.run();
    EXPECT_THAT(labels_of(result), ElementsAre("bytecode", "vLLM", "Triton", "fork"));
    EXPECT_EQ(result.trials[3].outcome, TrialOutcome::saves);
    EXPECT_EQ(result.trials[3].cause.value().after, Millis{});
    EXPECT_EQ(result.combined.value().time.value().change, report::Change::faster);
  }
}

TEST(Experiment, ARemedyWithAPriceIsMeasuredOnTopOfTheOthersAndKeptApart) {
  const auto result = ScriptedCommand{server()}.run();
  EXPECT_EQ(result.trials[4].outcome, TrialOutcome::saves);
  EXPECT_EQ(result.trials[4].time.value().before, Seconds(27));
  EXPECT_EQ(result.trials[4].time.value().after, Seconds(22));
  EXPECT_THAT(labels_of(result), testing::Not(testing::Contains("eager")));
}

TEST(Experiment, NothingToTryStartsNothing) {
  ScriptedCommand command;
  EXPECT_FALSE(command.run().winners);
  EXPECT_TRUE(command.activities.empty());
}

TEST(Experiment, ARemedyThatLeavesItsCauseHasNoEffect) {
  const auto result = ScriptedCommand{{useless("lazy", 20)}}.run();
  EXPECT_EQ(result.trials[0].outcome, TrialOutcome::no_effect);
  EXPECT_EQ(result.trials[0].cause.value().after, Seconds(20));
  EXPECT_GE(result.trials[0].samples.size(), 2);
  EXPECT_FALSE(result.winners);
}

TEST(Experiment, ARemedyWithoutEffectLeavesTheRecipeOnceThatIsMeasured) {
  ScriptedCommand command{{cache("vLLM", 70), useless("lazy", 9)}};
  const auto result = command.run();
  EXPECT_EQ(result.trials[1].outcome, TrialOutcome::no_effect);
  EXPECT_THAT(labels_of(result), ElementsAre("vLLM"));
  EXPECT_THAT(command.activities, testing::Contains("vLLM"));
}

TEST(Experiment, WithoutTimeForThatItStaysAndIsSaidTo) {
  ScriptedCommand command{{cache("vLLM", 70), useless("lazy", 9)}};
  command.for_optional_starts = Millis{};
  const auto result = command.run();
  EXPECT_EQ(result.trials[1].outcome, TrialOutcome::no_effect);
  EXPECT_THAT(result.trials[1].note, HasSubstr("The lines keep lazy"));
  EXPECT_THAT(labels_of(result), ElementsAre("vLLM", "lazy"));
}

TEST(Experiment, ACauseWhoseTimeTurnsUpElsewhereIsNoSaving) {
  const auto result = ScriptedCommand{{{"offline", 20, 20, 20}}}.run();
  EXPECT_EQ(result.trials[0].outcome, TrialOutcome::no_effect);
  EXPECT_THAT(result.trials[0].note, HasSubstr("but the start did not"));
  EXPECT_FALSE(result.winners);
}

TEST(Experiment, ASavingThatOnlyTheTotalShowsCounts) {
  EXPECT_THAT(labels_of(ScriptedCommand{{{"threads", 20, 0, -15}}}.run()), ElementsAre("threads"));
}

TEST(Experiment, ASteadyDifferenceUnderTwoPercentIsNoEffect) {
  EXPECT_FALSE(ScriptedCommand{{works("slight", 1.9)}}.run().winners);
  EXPECT_TRUE(ScriptedCommand{{works("enough", 2.1)}}.run().winners);
}

TEST(Experiment, AHarmfulRemedyThatCancelsTheOthersIsSplitOff) {
  const auto result = ScriptedCommand{{{"offline", 5, 5, 35}, cache("vLLM", 30)}}.run();
  EXPECT_EQ(result.trials[0].outcome, TrialOutcome::slower);
  EXPECT_THAT(labels_of(result), ElementsAre("vLLM"));
}

TEST(Experiment, AHarmfulRemedyThatTheOthersHideIsFoundIfTimeRemains) {
  const auto result = ScriptedCommand{{cache("vLLM", 70), {"offline", 5, 5, 15}}}.run_with_time_to_spare();
  EXPECT_EQ(result.trials[1].outcome, TrialOutcome::slower);
  EXPECT_EQ(result.winners.value().time.after, Seconds(30));
}

TEST(Experiment, AMachineThatGetsFasterMakesNoRemedyLookHarmful) {
  bool is_faster = false;
  // The time may end after any start.
  for (int seconds = 250; seconds < 500; seconds += 10) {
    ScriptedCommand command{.effects = {cache("vLLM", 70), works("fork", 5)},
                            .for_optional_starts = Seconds(seconds)};
    is_faster = false;
    command.meddle = [&](const Remedy& remedy, Attempt& attempt) {
      is_faster = is_faster || remedy.label == "vLLM";
      attempt.start.ready = attempt.start.wall = attempt.start.wall / (is_faster ? 2 : 1);
    };
    EXPECT_THAT(labels_of(command.run()), ElementsAre("vLLM", "fork")) << seconds;
  }
  EXPECT_TRUE(is_faster);
}

TEST(Experiment, ARemedyWithACostHasTheTimeOfItsCause) {
  const auto result = ScriptedCommand{{cache("vLLM", 70), {"eager", 6, 6, 0, false, true}}}.run();
  EXPECT_EQ(result.trials[1].cause.value().before, Seconds(6));
  EXPECT_EQ(result.trials[1].cause.value().after, Seconds(0));
}

TEST(Experiment, NoiseAloneSeldomLooksLikeASaving) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test must repeat
  const auto share_with_winners = [&](const Effect& effect, bool has_time) {
    constexpr int runs = 300;
    int savings = 0;
    for (int count = 0; count < runs; ++count) {
      ScriptedCommand command{{effect}, std::vector<double>(40)};
      std::generate(command.slowness.begin(), command.slowness.end(),
                    [&] { return std::normal_distribution(1.0, 0.1)(random); });
      savings += (has_time ? command.run_with_time_to_spare() : command.run()).winners ? 1 : 0;
    }
    return static_cast<double>(savings) / runs;
  };
  EXPECT_LT(share_with_winners(useless("none", 30), false), 0.05);
  EXPECT_LT(share_with_winners(useless("none", 30), true), 0.05);
  EXPECT_GT(share_with_winners(works("a third", 33), false), 0.95);
}

TEST(Experiment, WhatTheFirstStartPaidOnceIsNoSaving) {
  ScriptedCommand command{{useless("none", 30)}, {4, 1, 1, 1, 1, 1, 1, 1, 1, 1}};
  const auto result = command.run_with_time_to_spare();
  EXPECT_THAT(result.baseline, testing::Each(Seconds(100)));
  EXPECT_FALSE(result.winners);
}

TEST(Experiment, AStartThatStillFillsACacheIsNotPromised) {
  ScriptedCommand command{{cache("Triton", 60)}};
  command.meddle = [&](const Remedy& /*remedy*/, Attempt& attempt) {
    if (command.activities.size() == 2) {
      attempt.start.ready = Seconds(60);
      attempt.start.profile->causes[0].time = Seconds(20);
    }
  };
  EXPECT_THAT(command.run().trials[0].samples, testing::Each(Seconds(40)));
}

TEST(Experiment, OnlyTheRemedyThatBreaksTheStartIsBlamed) {
  for (const std::string culprit : {"bytecode", "Triton", "fork"}) {
    ScriptedCommand command{server()};
    command.meddle = [&](const Remedy& remedy, Attempt& attempt) {
      attempt.start.exit_status = remedy.settings.contains(culprit) ? 1 : 0;
    };
    const auto result = command.run();
    for (std::size_t at = 0; at < 4; ++at) {
      EXPECT_EQ(result.trials[at].outcome,
                result.trials[at].label == culprit ? TrialOutcome::failed : TrialOutcome::saves);
    }
    EXPECT_EQ(labels_of(result).size(), 3);
  }
}

TEST(Experiment, OneLateFailureUndoesASaving) {
  ScriptedCommand command{{cache("vLLM", 50), works("flaky", 16)}};
  command.meddle = [&](const Remedy& /*remedy*/, Attempt& attempt) {
    if (std::count(command.activities.begin(), command.activities.end(), "vLLM and flaky") == 2 &&
        command.activities.back() == "vLLM and flaky") {
      attempt.start.exit_status = 1;
      attempt.last_output = "refused";
    }
  };
  const auto result = command.run();
  EXPECT_EQ(result.trials[1].outcome, TrialOutcome::failed);
  EXPECT_EQ(result.trials[1].last_output, "refused");
  EXPECT_THAT(labels_of(result), ElementsAre("vLLM"));
}

TEST(Experiment, AHangIsNoSaving) {
  EXPECT_EQ((ScriptedCommand{{{"hangs", 5, 5, 1000}}}.run().trials[0].outcome), TrialOutcome::not_ready);
}

TEST(Experiment, ABaselineThatFailsLaterEndsIt) {
  ScriptedCommand command{{works("large", 50)}};
  command.meddle = [](const Remedy& remedy, Attempt& attempt) {
    attempt.start.exit_status = remedy.settings.empty() ? 1 : 0;
  };
  const auto result = command.run();
  EXPECT_EQ(result.ending, TrialsEnding::no_baseline);
  EXPECT_FALSE(result.winners);
}

TEST(Experiment, AnyTimeLimitHoldsAndGivesTheBestSoFar) {
  for (int limit = 10; limit < 380; limit += 7) {
    ScriptedCommand command{.effects = server(), .time_limit = Seconds(limit)};
    const auto result = command.run_with_time_to_spare();
    EXPECT_LE(command.spent, Seconds(limit));
    EXPECT_EQ(result.ending, TrialsEnding::time_limit) << limit;
    // Forking needs no filling start.
    EXPECT_EQ(labels_of(result).size(), limit >= 127 ? 4 : limit >= 93 ? 1 : 0) << limit;
    EXPECT_FALSE(
        any_where(result.trials, [](const auto& trial) { return trial.outcome == TrialOutcome::not_ready; }));
  }
}

TEST(Experiment, AnInterruptKeepsTheAnswer) {
  ScriptedCommand command{server()};
  command.meddle = [&](const Remedy& /*remedy*/, Attempt& attempt) {
    attempt.interrupted = command.activities.size() == 3;
  };
  const auto result = command.run();
  EXPECT_EQ(result.ending, TrialsEnding::interrupted);
  EXPECT_EQ(command.activities.size(), 3);
  EXPECT_EQ(result.winners.value().time.after, Seconds(27));
}

}  // namespace
}  // namespace gpuprobe::trials

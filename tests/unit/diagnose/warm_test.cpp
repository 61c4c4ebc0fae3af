#include "rule_cases.hpp"

namespace gpuprobe::diagnose::cases {
namespace {

using ModuleState = WarmModule::State;

Edit warmed(Warm::Mode mode, const std::vector<ModuleState>& states) {
  return [=](Report& r) {
    r.duration = Seconds(5);
    r.warm = Warm{.mode = mode, .jobs = 2, .expected = Seconds(7)};
    for (const ModuleState state : states) {
      r.warm->modules.push_back(
          {.file = "/app/k.so", .state = state, .compile = Seconds(4), .load = Millis(10)});
    }
  };
}

TEST(WarmRules, EachRule) {
  using Mode = Warm::Mode;
  expect_rules(healthy(Command::warm),
               {
                   {"cache-miss", "k.so has 2 modules that would be compiled again",
                    warmed(Mode::check, {ModuleState::missing, ModuleState::cached, ModuleState::missing}),
                    [](Report& r) { r.warm->mode = Mode::dry_run; }},
                   {"cache-miss", "Check that the disk has room", warmed(Mode::fill, {ModuleState::missing}),
                    [](Report& r) { r.warm->refused = true; }},
                   {"cache-not-shared", "cannot enter /home",
                    [](Report& r) { r.warm->sharing_obstacle = "cannot enter /home"; },
                    [](Report& r) { r.warm->sharing_obstacle.reset(); }},
               });
}

TEST(WarmSummary, EachKindOfResult) {
  using Mode = Warm::Mode;
  expect_summaries(
      healthy(Command::warm),
      {
          {"There is nothing to compile for these files on this machine.", unchanged},
          {"Nothing was compiled, because a worker failed.", [](Report& r) { r.failures = {{.gpu = 0}}; }},
          {"Nothing was compiled, because the cache could not keep the result.",
           [](Report& r) { r.warm = Warm{.refused = true, .modules = {WarmModule()}}; }},
          {"The cache is warm: it has 2 of 2 modules, and loading takes 20.0 ms.",
           warmed(Mode::check, {ModuleState::cached, ModuleState::cached})},
          {"The cache is not warm: it lacks 2 of 3 modules.",
           warmed(Mode::check, {ModuleState::cached, ModuleState::missing, ModuleState::failed})},
          {"1 of 2 modules would be compiled, in an estimated 7.00 s.",
           warmed(Mode::dry_run, {ModuleState::cached, ModuleState::missing})},
          {"Compiled 1 of 2 modules in 5.00 s. The cache still lacks 1.",
           warmed(Mode::fill, {ModuleState::compiled, ModuleState::failed})},
          {"Compiled 2 of 2 modules in 5.00 s. A start now spends 20.0 ms on them instead of up to 8.00 s.",
           warmed(Mode::fill, {ModuleState::compiled, ModuleState::compiled})},
      });
}

}  // namespace
}  // namespace gpuprobe::diagnose::cases

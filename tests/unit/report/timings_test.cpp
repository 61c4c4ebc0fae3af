#include "gpuprobe/report/timings.hpp"

#include <gmock/gmock.h>

#include "unit/report/saved_reports.hpp"

namespace gpuprobe::report {
namespace {

TEST(Timings, ComeFromEveryKindOfReport) {
  const std::vector<std::pair<const char*, const char*>> cases{{"init-npp", "GPU 0 cold_start"},
                                                               {"init-npp", "GPU 0 file_jit"},
                                                               {"run", "command first_kernel"},
                                                               {"warm", "command cached_load"},
                                                               {"copy", "GPU 0 large_copy"}};
  for (const auto& [name, expected] : cases) {
    Strings timed;
    for (const Timing& timing : timings_of(saved_report(name).report)) {
      timed.push_back(subject_of(timing) + " " + timing.phase.str());
    }
    EXPECT_THAT(timed, testing::Contains(expected));
  }
  EXPECT_TRUE(timings_of(saved_report("scan").report).empty());
}

TEST(Timings, HaveTheSetupThatBearsOnThem) {
  const std::vector<std::pair<const char*, const char*>> cases{{"init", "driver"},
                                                               {"init", "GPU model"},
                                                               {"init", "JIT cache"},
                                                               {"run", "command"},
                                                               {"copy", "copy sizes"}};
  for (const auto& [name, fact] : cases) {
    EXPECT_THAT(setup_of(saved_report(name).report), testing::Contains(testing::Key(fact))) << name;
  }
  const Facts facts = setup_of({.environment = {{"CUDA_MODULE_LOADING", "EAGER"}, {"EDITOR", "vi"}}});
  EXPECT_EQ(facts.at("CUDA_MODULE_LOADING"), "EAGER");
  EXPECT_FALSE(facts.contains("EDITOR"));
}

}  // namespace
}  // namespace gpuprobe::report

#include <gmock/gmock.h>

#include "saved_reports.hpp"

namespace gpuprobe::render {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

Comparison compared(double before, double after, double noise, Change change = Change::inconclusive) {
  return {.before = Seconds(before), .after = Seconds(after), .noise = Seconds(noise), .change = change};
}

/// A report in which eager mode had no proven effect on a start of 26 s.
std::string text_of_eager_mode(double noise_of_start, const std::optional<Comparison>& cause) {
  Report report = saved_reports().at("1.2/run-what-if");
  report.run.value().what_if.value().trials = {{.label = "eager mode",
                                                .outcome = TrialOutcome::no_effect,
                                                .at_most = Seconds(16),
                                                .time = compared(26, 26, noise_of_start),
                                                .cause = cause}};
  return plain_text(report);
}

TEST(TrialResult, IsOpenIfTheNoiseIsMoreThanTheRemedyCouldSave) {
  for (const std::string& text :
       {text_of_eager_mode(38, std::nullopt), text_of_eager_mode(8, compared(6, 0, 1, Change::faster)),
        text_of_eager_mode(38, compared(6, 5, 7))}) {
    EXPECT_THAT(text, HasSubstr("cannot tell"));
    EXPECT_THAT(text, Not(HasSubstr("no effect")));
  }
}

TEST(TrialResult, CouldSaveOnlyWhatItsCauseWasShownToLose) {
  EXPECT_THAT(text_of_eager_mode(8, compared(6, 2, 1, Change::faster)), HasSubstr("hides the 4.00"));
  EXPECT_THAT(text_of_eager_mode(38, compared(6, 5, 7)), HasSubstr("hides the 6.00"));
}

TEST(TrialResult, IsNoEffectIfASavingWouldHaveShown) {
  for (const std::string& text :
       {text_of_eager_mode(2, std::nullopt), text_of_eager_mode(2, compared(6, 0, 1, Change::faster)),
        text_of_eager_mode(38, compared(6, 6, 1))}) {
    EXPECT_THAT(text, HasSubstr("no effect"));
    EXPECT_THAT(text, Not(HasSubstr("cannot tell")));
  }
}

TEST(Promise, ComesWithTheRangeOfUnsteadyStarts) {
  Report report = saved_reports().at("1.2/run-what-if");
  EXPECT_THAT(plain_text(report), Not(HasSubstr("That is a median")));
  report.run.value().what_if.value().combined.value().samples = {Seconds(2.12), Seconds(4), Seconds(2)};
  EXPECT_THAT(plain_text(report), ContainsRegex("from[ \n]+2.00.s[ \n]+to[ \n]+4.00.s"));
}

}  // namespace
}  // namespace gpuprobe::render

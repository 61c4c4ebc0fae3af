#include <csignal>

#include "unit/analyse/analysed.hpp"

namespace gpuprobe::analyse {
namespace {

/// It writes an error at 500 ms and has aborted by 5 s. Its last sample begins just before the error.
RecordingBuilder aborted_script() {
  RecordingBuilder built(5000);
  built.run(0, 0, {script_line(1)});
  built.run(0, 495, {script_line(2)});
  built.recording.ready.reset();
  built.recording.signal = SIGABRT;
  Process& process = built.recording.processes[0];
  process.exit = Exit{.signal = SIGABRT};
  process.last_words = LastWords{.error = {.message = "CUDA out of memory"}, .written = Millis(500)};
  return built;
}

TEST(LastError, StandsIfNoSampleWasReadAfterIt) {
  EXPECT_EQ(start_of(aborted_script()).failure.value().error.value().message, "CUDA out of memory");
}

TEST(LastError, IsSurvivedIfAnEarlierSampleWasReadAfterIt) {
  RecordingBuilder built = aborted_script();
  built.recording.processes[0].last_words.value().next_sample = Millis(495);
  EXPECT_FALSE(start_of(built).failure.value().error);
}

TEST(LastError, OutlastsACoreDump) {
  RecordingBuilder built = aborted_script();
  built.run(0, 520, {script_line(3)});
  built.recording.processes[0].dying_since = Millis(510);
  const StartFailure failure = start_of(built).failure.value();
  EXPECT_EQ(failure.error.value().message, "CUDA out of memory");
  EXPECT_EQ(failure.at, Millis(510));
}

TEST(CoreDump, ComesAfterADeathBySigquit) {
  RecordingBuilder built = aborted_script();
  built.recording.signal = SIGQUIT;
  built.recording.processes[0].exit = Exit{.signal = SIGQUIT};
  built.recording.processes[0].dying_since = Millis(510);
  EXPECT_EQ(start_of(built).failure.value().at, Millis(510));
}

TEST(CoreDump, IsNoTimeOfTheFunctionThatCrashed) {
  RecordingBuilder built = aborted_script();
  built.recording.processes[0].dying_since = Millis(1000);
  const Start start = start_of(built);
  EXPECT_EQ(cause_times(start.profile.value())
                .at(fmt::format("{}: exit or core dump", cause_label(CauseKind::host_work))),
            4000);
  EXPECT_THAT(start.failure.value().activity.value(), testing::Not(testing::HasSubstr("core dump")));
}

}  // namespace
}  // namespace gpuprobe::analyse

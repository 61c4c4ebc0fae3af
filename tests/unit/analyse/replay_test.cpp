// Real recordings of tests/recordings/service.py, whose steps take known times.
#include "gpuprobe/util/file.hpp"
#include "recording_builder.hpp"

namespace gpuprobe::analyse {
namespace {

Start replay(const std::string& name) {
  const Fd file = open_for_reading(TESTS_FOLDER "/recordings/" + name + ".json");
  Setting setting;
  return analyse_recording(recording_from_json(read_at(file.get(), 0, 1 * MiB)), no_device_code, setting);
}

void expect_the_scripts_steps(const Start& start) {
  constexpr double sampling_error = 60;
  const Times times = cause_times(start.profile.value());
  EXPECT_NEAR(times.at("imports: heavy"), 600, sampling_error);
  EXPECT_NEAR(times.at("CUDA start: cuInit"), 200, 15);
  EXPECT_NEAR(times.at("CUDA start: context"), 100, 15);
  EXPECT_NEAR(times.at("PTX JIT: PTX"), 1200, 15);
  EXPECT_NEAR(times.at("sleeping: settle (service.py:22)"), 700, sampling_error);
  EXPECT_EQ(start.profile->first_cuda_site, "service.py:12");
  EXPECT_EQ(start.launches.count, 1U);
  EXPECT_EQ(start.blind_spots, Strings{});
}

double sum_of(const Times& times) {
  double sum = 0;
  for (const auto& [name, time] : times) {
    sum += time;
  }
  return sum;
}

TEST(Replay, AServiceUpToItsLine) {
  const Start start = replay("until-output");
  expect_the_scripts_steps(start);
  EXPECT_NEAR((start.ready.value() - start.first_kernel.value()).count(), 700, 30);
  EXPECT_NEAR(sum_of(cause_times(*start.profile)), start.ready->count(), 1e-6);
  EXPECT_NEAR(sum_of(share_times(start)), start.wall.count(), 1e-6);
}

TEST(Replay, TheSameServiceAsAChild) {
  const Start start = replay("through-a-child");
  expect_the_scripts_steps(start);
  EXPECT_NEAR(sum_of(cause_times(*start.profile)), start.wall.count(), 1e-6);
  ASSERT_EQ(start.profile->lanes.size(), 2U);
  EXPECT_EQ(start.profile->lanes[1].name, "service.py");
  EXPECT_GT(start.profile->lanes[1].delay, Millis(3000));
}

}  // namespace
}  // namespace gpuprobe::analyse

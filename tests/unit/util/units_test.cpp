#include "gpuprobe/util/units.hpp"

#include <gtest/gtest.h>

#include "gpuprobe/util/error.hpp"

namespace gpuprobe::util {
namespace {

TEST(Units, ReadWhatPeopleType) {
  EXPECT_EQ(parse_duration("500ms"), Millis(500));
  EXPECT_EQ(parse_duration("1m30s"), Millis(90'000));
  EXPECT_EQ(parse_duration("2"), Millis(2000));
  EXPECT_EQ(parse_size("1.5GiB"), 3 * GiB / 2);
  EXPECT_EQ(parse_size("10MB"), 10'000'000U);
  for (const char* bad : {"", "-1s", "fast", "1e99", "nan"}) {
    EXPECT_THROW(parse_duration(bad), Error) << bad;
  }
}

}  // namespace
}  // namespace gpuprobe::util

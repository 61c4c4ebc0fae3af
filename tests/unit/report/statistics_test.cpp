#include "gpuprobe/report/statistics.hpp"

#include <gtest/gtest.h>

#include "gpuprobe/report/comparison.hpp"

namespace gpuprobe::report {
namespace {

Samples samples_of(std::initializer_list<double> values) { return {values.begin(), values.end()}; }

TEST(Statistics, TellAChangeFromNoise) {
  EXPECT_EQ(median(samples_of({3, 1, 2, 10})), Millis(2.5));
  EXPECT_EQ(percentile(samples_of({3, 1, 2, 10}), 0.99), Millis(10));
  EXPECT_EQ(compare_samples(samples_of({100, 104, 98}), samples_of({400, 390, 420}), 0.2).change,
            Change::slower);
  EXPECT_EQ(compare_samples(samples_of({100, 180, 60}), samples_of({150, 90, 240}), 0.2).change,
            Change::inconclusive);
  EXPECT_EQ(
      compare_samples(samples_of({100, 101, 99, 100, 900}), samples_of({50, 51, 49, 50, 52}), 0.03).change,
      Change::faster);
  EXPECT_EQ(compare_samples(samples_of({105}), samples_of({228}), 0).change, Change::inconclusive);
  EXPECT_EQ(compare_samples(samples_of({179'000}), samples_of({400}), 0).change, Change::faster);
}

}  // namespace
}  // namespace gpuprobe::report

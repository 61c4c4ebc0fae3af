#include <gtest/gtest.h>

#include "gpuprobe/binary/selection.hpp"
#include "gpuprobe/report/comparison.hpp"
#include "gpuprobe/report/statistics.hpp"
#include "gpuprobe/scan/gpu_names.hpp"
#include "gpuprobe/util/escape.hpp"

namespace gpuprobe {
namespace {

Samples samples_of(std::initializer_list<double> values) { return {values.begin(), values.end()}; }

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

TEST(Escape, KeepsTextInert) {
  EXPECT_FALSE(contains(printable("a\x1b[2Jb\n"), "\x1b"));
  EXPECT_EQ(valid_utf8("caf\xC3\xA9\xFF"), "café\\xff");
  EXPECT_EQ(shell_quote("a b'$(c)"), "'a b'\\''$(c)'");
}

TEST(GpuNames, GiveTheirCapability) {
  const std::map<std::string, int> names{{"sm_80", 80},
                                         {"8.6+PTX", 86},
                                         {"h100", 90},
                                         {"RTX 4090", 89},
                                         {"rtx3090ti", 86},
                                         {"NVIDIA A100-SXM4-80GB", 80},
                                         {"NVIDIA H100 80GB HBM3", 90},
                                         {"Tesla V100-PCIE-16GB", 70},
                                         {"Quadro RTX 6000", 75},
                                         {"NVIDIA RTX A6000", 86},
                                         {"NVIDIA RTX 6000 Ada Generation", 89},
                                         {"NVIDIA RTX PRO 6000 Blackwell Server Edition", 120},
                                         {"NVIDIA GH200 480GB", 90}};
  for (const auto& [name, number] : names) {
    EXPECT_EQ(parse_architectures(name), std::vector{Arch{number}}) << name;
  }
  EXPECT_EQ(parse_architectures("T4 A100;9.0, RTX 4090").size(), 4U);
  for (const char* bad : {"A1OO", "sm_81", "RTX 6000", "NVIDIA", ""}) {
    EXPECT_THROW(parse_architectures(bad), Error) << bad;
  }
}

TEST(Selection, FollowsTheSuffixRules) {
  const auto runs = [](Image::Kind kind, Arch built, int gpu) {
    return runs_on({.kind = kind, .arch = built}, {gpu});
  };
  using enum Image::Kind;
  EXPECT_TRUE(runs(cubin, {80}, 89));
  EXPECT_FALSE(runs(cubin, {86}, 80));
  EXPECT_FALSE(runs(cubin, {80}, 87));
  EXPECT_TRUE(runs(ptx, {50}, 120));
  EXPECT_FALSE(runs(ptx, {90, 'a'}, 100));
  EXPECT_TRUE(runs(ptx, {100, 'f'}, 103));
  EXPECT_FALSE(runs(ptx, {100, 'f'}, 120));
  EXPECT_FALSE(runs(lto_ir, {90}, 90));
}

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
}  // namespace gpuprobe

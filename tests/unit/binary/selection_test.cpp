#include "gpuprobe/binary/selection.hpp"

#include <gtest/gtest.h>

namespace gpuprobe::binary {
namespace {

TEST(Selection, FollowsTheSuffixRules) {
  const auto runs = [](Image::Kind kind, cuda::Arch built, int gpu) {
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

}  // namespace
}  // namespace gpuprobe::binary

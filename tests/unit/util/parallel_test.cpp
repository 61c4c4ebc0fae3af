#include "gpuprobe/util/parallel.hpp"

#include <gtest/gtest.h>

#include <atomic>

#include "gpuprobe/util/error.hpp"

namespace gpuprobe::util {
namespace {

TEST(Parallel, NestedLoopsVisitEachIndexOnce) {
  allow_threads(4);
  std::atomic<std::size_t> sum = 0;
  parallel_for(20, [&](std::size_t outer) {
    parallel_for(50, [&](std::size_t inner) { sum += outer * 50 + inner; });
  });
  EXPECT_EQ(sum, 999U * 1000 / 2);
  EXPECT_THROW(parallel_for(100, [](std::size_t at) { throw Error("{}", at); }), Error);
}

}  // namespace
}  // namespace gpuprobe::util

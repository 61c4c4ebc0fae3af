#include "gpuprobe/trace/timeline.hpp"

#include <gtest/gtest.h>

namespace gpuprobe::trace {
namespace {

TEST(Timelines, CountEachMomentOnceAndGuessNothing) {
  report::Start start{.wall = Millis(1000)};
  const auto span = [](report::Phase phase, double from, double length) {
    return report::Span{phase, "", 1, 1, Millis(from), Millis(length)};
  };
  build_timeline(start,
                 {span(report::Phase::first_launch, 0, 400), span(report::Phase::ptx_jit, 100, 200),
                  span(report::Phase::ptx_jit, 150, 200)},
                 {},
                 {{Millis(0), Millis(400)},
                  {Millis(400), Millis(600), Millis(200)},
                  {Millis(600), Millis(700), {}, true},
                  {Millis(700), Millis(900)}});
  std::map<std::string, double> shares;
  for (const report::Share& share : start.shares) {
    shares[share.phase.str()] = share.total.count();
  }
  EXPECT_EQ(shares, (std::map<std::string, double>{{"ptx_jit", 250},
                                                   {"first_launch", 150},
                                                   {"host_work", 200},
                                                   {"waiting", 100},
                                                   {"unattributed", 300}}));
}

}  // namespace
}  // namespace gpuprobe::trace

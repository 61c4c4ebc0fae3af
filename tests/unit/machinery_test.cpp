#include <gtest/gtest.h>

#include <atomic>

#include "gpuprobe/report/phases.hpp"
#include "gpuprobe/scan/sources.hpp"
#include "gpuprobe/trace/timeline.hpp"
#include "gpuprobe/util/parallel.hpp"

namespace gpuprobe {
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

TEST(ReadAheadSource, KeepsTheOrderOfBytes) {
  std::string data(9 * MiB, '\0');
  for (std::size_t at = 0; at < data.size(); ++at) {
    data[at] = static_cast<char>(at % 251);
  }
  MemorySource memory(data);
  ReadAhead ahead(memory);
  Reader reader(ahead);
  reader.pass(5 * MiB + 1, "the start");
  EXPECT_EQ(reader.take(1 * MiB, "the middle"), std::string_view(data).substr(5 * MiB + 1, 1 * MiB));
  EXPECT_EQ(reader.skip(UINT64_MAX), 3 * MiB - 1);
}

TEST(Timelines, CountEachMomentOnceAndGuessNothing) {
  Start start{.wall = Millis(1000)};
  const auto span = [](const char* phase, double from, double length) {
    return Span{phase, "", 1, 1, Millis(from), Millis(length)};
  };
  build_timeline(
      start,
      {span(phase::first_launch, 0, 400), span(phase::ptx_jit, 100, 200), span(phase::ptx_jit, 150, 200)}, {},
      {{Millis(0), Millis(400)},
       {Millis(400), Millis(600), Millis(200)},
       {Millis(600), Millis(700), {}, true},
       {Millis(700), Millis(900)}});
  std::map<std::string, double> shares;
  for (const Share& share : start.shares) {
    shares[share.phase] = share.total.count();
  }
  EXPECT_EQ(shares, (std::map<std::string, double>{{"ptx_jit", 250},
                                                   {"first_launch", 150},
                                                   {"host_work", 200},
                                                   {"waiting", 100},
                                                   {"unattributed", 300}}));
}

}  // namespace
}  // namespace gpuprobe

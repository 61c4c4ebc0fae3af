#include "rule_cases.hpp"

namespace gpuprobe::diagnose::cases {
namespace {

/// Copies to the GPU of 1 KiB, 2 KiB, 4 KiB and so on, which take these times without any spread.
Curve curve_of(Method method, const std::vector<double>& times_ms, Millis setup = {}) {
  Curve curve{.method = method};
  std::uint64_t size = 1 * KiB;
  for (const double ms : times_ms) {
    const Millis time(ms);
    curve.points.push_back({.size_bytes = size,
                            .setup = setup,
                            .first = 2 * time,
                            .steady = {.median = time, .samples = Samples(5, time)},
                            .bytes_per_second = static_cast<double>(size) / Seconds(time).count()});
    size *= 2;
  }
  return curve;
}

Transfers& transfers(Report& report) { return report.copy->gpus.front(); }

Transfers analysed(std::vector<Curve> curves) {
  Transfers result{.curves = std::move(curves)};
  analyse_transfers(result, Copy());
  return result;
}

TEST(CopyRules, EachRule) {
  Report base = healthy(Command::copy);
  base.copy->nodes = {0, 1};
  transfers(base).node = 1;
  expect_rules(
      base,
      {
          {"numa-far", "It may run on node 0 only.", [](Report& r) { r.copy->cpu_nodes = {0}; },
           [](Report& r) {
             r.copy->cpu_nodes = {0, 1};
           }},
          {"numa-far", "numactl --cpunodebind=1 --membind=1 PROGRAM",
           [](Report& r) { r.copy->memory_nodes = {0}; }, [](Report& r) { transfers(r).node.reset(); }},
          {"pcie-degraded", "generation 5 x8",
           [](Report& r) {
             transfers(r).link = PcieLink{.generation = 5, .width = 8, .max_generation = 5, .max_width = 16};
           },
           [](Report& r) { transfers(r).link->width = 16; }},
          {"pcie-degraded", "generation 5 x16 is supported",
           [](Report& r) {
             transfers(r).link = PcieLink{.generation = 3, .width = 16, .max_generation = 5, .max_width = 16};
           },
           [](Report& r) { transfers(r).link->max_generation = 3; }},
      });
}

TEST(CopySummary, EachKindOfResult) {
  expect_summaries(
      healthy(Command::copy),
      {
          {"Transfers could not be measured.", unchanged},
          {"Transfers were timed on 2 GPUs.", [](Report& r) { r.gpus.push_back({.index = 1}); }},
          {"Copies of 1 KiB reach the GPU at 1.0 MB/s from pinned memory and 512 kB/s from pageable. A "
           "process's first copy of 1 KiB takes 4.0 ms, and later ones 2.0 ms.",
           [](Report& r) {
             transfers(r).curves = {curve_of(Method::pageable, {2}), curve_of(Method::pinned, {1})};
           }},
      });
}

TEST(TransferAnalysis, OneMethodOvertakesAnother) {
  const Transfers result = analysed(
      {curve_of(Method::pageable, {1, 2, 4, 8}), curve_of(Method::pinned, {2, 2, 2, 2}, Millis(13))});
  ASSERT_EQ(result.crossovers.size(), 1U);
  EXPECT_EQ(result.crossovers.front().above, Method::pinned);
  EXPECT_EQ(result.crossovers.front().low_bytes, 1 * KiB);
  EXPECT_EQ(result.crossovers.front().high_bytes, 4 * KiB);

  ASSERT_EQ(result.advice.size(), 2U);
  EXPECT_EQ(result.advice.front().methods, std::vector{Method::pageable});
  EXPECT_EQ(result.advice.front().to_bytes, 2 * KiB);
  EXPECT_EQ(result.advice.back().methods, std::vector{Method::pinned});

  ASSERT_EQ(result.paybacks.size(), 4U);
  EXPECT_EQ(result.paybacks.front().copies, std::nullopt);
  EXPECT_EQ(result.paybacks.back().copies, 3U);
}

TEST(TransferAnalysis, ALeadAtOneOfManySizesIsNoCrossover) {
  const Transfers result = analysed({curve_of(Method::pageable, {2, 2, 2, 2, 2, 2, 2, 2}),
                                     curve_of(Method::mapped, {1, 1, 1, 9, 1, 1, 1})});
  EXPECT_THAT(result.crossovers, testing::IsEmpty());
}

TEST(TransferAnalysis, Placement) {
  struct Case {
    std::optional<int> own_node;
    std::vector<double> ms_by_node;
    std::string says;
    std::optional<int> chosen;
  };
  const std::vector<Case> table{
      {0, {1, 2}, "From node 1, a copy of 1 KiB takes 100% longer", 0},
      {1, {1, 1.01}, "The GPU is on node 1. No other node was clearly slower.", 1},
      {1, {1, 2}, "Node 0 was measured to be fastest.", 0},
      {std::nullopt, {2, 1}, "Node 1 was measured to be fastest.", 1},
      {std::nullopt, {1, 1}, "does not say which node", std::nullopt},
      {1, {1}, "The GPU is on node 1.", 1},
  };
  for (const Case& one : table) {
    Transfers result{.node = one.own_node};
    for (const double ms : one.ms_by_node) {
      result.nodes.push_back(
          {.node = static_cast<int>(result.nodes.size()), .curves = {curve_of(Method::pinned, {ms})}});
    }
    analyse_transfers(result, {.nodes = {0, 1}});
    EXPECT_THAT(result.placement, testing::HasSubstr(one.says));
    EXPECT_EQ(result.numactl.value_or(""),
              one.chosen ? fmt::format("numactl --cpunodebind={0} --membind={0}", *one.chosen) : "")
        << one.says;
  }
}

}  // namespace
}  // namespace gpuprobe::diagnose::cases

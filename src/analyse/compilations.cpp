#include "gpuprobe/analyse/compilations.hpp"

#include "gpuprobe/analyse/tally.hpp"

namespace gpuprobe::analyse {
namespace {

Millis covered_time(std::vector<Interval> times) {
  std::sort(times.begin(), times.end(),
            [](const Interval& a, const Interval& b) { return a.start < b.start; });
  Millis covered{};
  Millis reached = Millis::min();
  for (const Interval& time : times) {
    covered += std::max(time.end - std::max(time.start, reached), Millis{});
    reached = std::max(reached, time.end);
  }
  return covered;
}

}  // namespace

void CompilationTally::add(const Compilation& one, const Span& span) {
  Tally& tally = tallies_[{one.kind, one.source, one.candidates}];
  tally.count += one.count;
  tally.times.push_back({span.start, span.start + span.duration});
  tally.by_call[one.call] += span.duration;
}

std::vector<Compilation> CompilationTally::totals() const {
  std::vector<Compilation> totals;
  for (const auto& [key, tally] : tallies_) {
    const auto& [kind, source, candidates] = key;
    totals.push_back(
        {kind, source, candidates, costliest(tally.by_call), tally.count, covered_time(tally.times)});
  }
  keep_costliest(totals, &Compilation::time, SIZE_MAX);
  return totals;
}

}  // namespace gpuprobe::analyse

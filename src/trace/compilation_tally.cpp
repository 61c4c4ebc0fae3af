#include "gpuprobe/trace/compilation_tally.hpp"

#include <algorithm>

#include "gpuprobe/trace/timeline.hpp"

namespace gpuprobe::trace {

void CompilationTally::add(const report::Compilation& one, const report::Span& span) {
  auto& [compilation, spans, by_call] = tallies_[{one.kind, one.source, one.candidates}];
  const std::uint64_t count = compilation.count + one.count;
  const auto longest = compilation.call;
  by_call[one.call] += span.duration;
  compilation = one;
  compilation.count = count;
  compilation.call = by_call[longest] > by_call[one.call] ? longest : one.call;
  spans.push_back(span);
}

std::vector<report::Compilation> CompilationTally::totals() const {
  std::vector<report::Compilation> totals;
  for (const auto& [key, tally] : tallies_) {
    totals.emplace_back(tally.compilation).time = covered_time(tally.spans);
  }
  std::stable_sort(
      totals.begin(), totals.end(),
      [](const report::Compilation& a, const report::Compilation& b) { return a.time > b.time; });
  return totals;
}

}  // namespace gpuprobe::trace

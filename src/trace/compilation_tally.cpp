#include "gpuprobe/trace/compilation_tally.hpp"

#include <algorithm>

#include "gpuprobe/trace/timeline.hpp"

namespace gpuprobe {

void CompilationTally::add(const Compilation& one, const Span& span) {
  auto& [compilation, spans, by_call] = tallies_[{one.kind, one.source, one.candidates}];
  const std::uint64_t count = compilation.count + one.count;
  const auto longest = compilation.call;
  by_call[one.call] += span.duration;
  compilation = one;
  compilation.count = count;
  compilation.call = by_call[longest] > by_call[one.call] ? longest : one.call;
  spans.push_back(span);
}

std::vector<Compilation> CompilationTally::totals() const {
  std::vector<Compilation> totals;
  for (const auto& [key, tally] : tallies_) {
    totals.emplace_back(tally.compilation).time = covered_time(tally.spans);
  }
  std::stable_sort(totals.begin(), totals.end(),
                   [](const Compilation& a, const Compilation& b) { return a.time > b.time; });
  return totals;
}

}  // namespace gpuprobe

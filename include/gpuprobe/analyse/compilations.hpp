#pragma once

#include "gpuprobe/analyse/stacks.hpp"

namespace gpuprobe::analyse {

/// Sums single compilations by what was compiled.
class CompilationTally {
 public:
  void add(const Compilation& one, const Span& span);
  /// The longest first, each with the call that paid most. Overlapping time counts once.
  [[nodiscard]] std::vector<Compilation> totals() const;

 private:
  struct Tally {
    std::uint64_t count = 0;
    std::vector<Interval> times;
    std::map<std::optional<std::string>, Millis> by_call;
  };

  std::map<std::tuple<Compilation::Kind, std::optional<std::string>, Strings>, Tally> tallies_;
};

}  // namespace gpuprobe::analyse

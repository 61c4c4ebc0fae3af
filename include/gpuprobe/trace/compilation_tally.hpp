#pragma once

#include <map>
#include <tuple>

#include "gpuprobe/report/run.hpp"

namespace gpuprobe {

/// Sums single compilations by what was compiled.
class CompilationTally {
 public:
  void add(const Compilation& one, const Span& span);

  /// The longest first, each with the call that paid most. Overlapping time counts once.
  [[nodiscard]] std::vector<Compilation> totals() const;

 private:
  struct Tally {
    Compilation compilation;
    std::vector<Span> spans;
    std::map<std::optional<std::string>, Millis> by_call;
  };
  std::map<std::tuple<Compilation::Kind, std::optional<std::string>, Strings>, Tally> tallies_;
};

}  // namespace gpuprobe

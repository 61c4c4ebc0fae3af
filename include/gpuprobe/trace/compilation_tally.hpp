#pragma once

#include <map>
#include <tuple>

#include "gpuprobe/report/run.hpp"

namespace gpuprobe::trace {

/// Sums single compilations by what was compiled.
class CompilationTally {
 public:
  void add(const report::Compilation& one, const report::Span& span);

  /// The longest first, each with the call that paid most. Overlapping time counts once.
  [[nodiscard]] std::vector<report::Compilation> totals() const;

 private:
  struct Tally {
    report::Compilation compilation;
    std::vector<report::Span> spans;
    std::map<std::optional<std::string>, Millis> by_call;
  };
  std::map<std::tuple<report::Compilation::Kind, std::optional<std::string>, Strings>, Tally> tallies_;
};

}  // namespace gpuprobe::trace

#pragma once

#include <map>

#include "gpuprobe/report/run.hpp"
#include "gpuprobe/trace/recording.hpp"

namespace gpuprobe::trace {

/// Sets first launches against steady ones, and finds when the first kernel had finished.
class LaunchTally {
 public:
  /// Takes every event of a recording, in order.
  void feed(const TraceEvent& event);
  void fill(report::Start& start) const;

 private:
  std::uint64_t count_ = 0;
  report::Samples first_;
  report::Samples steady_;
  /// By process: when its first launch returned.
  std::map<int, Millis> launched_;
  std::optional<Millis> first_awaited_;
};

}  // namespace gpuprobe::trace

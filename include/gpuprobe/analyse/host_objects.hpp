#pragma once

#include "gpuprobe/analyse/chain.hpp"

namespace gpuprobe::analyse {

/// Sums the host's time up to the first kernel by executable and shared object.
class HostObjectTally {
 public:
  /// Counts the CPU time of all threads.
  HostObjectTally(const Recording& recording, StackViews& views, Millis until);

  /// Counts a stretch of the wall clock.
  void add(const ChainLink& link, Millis start, Millis end);
  [[nodiscard]] std::vector<HostObject> totals() const;

 private:
  /// Null for work in the driver or in a compiler, which has a phase of its own.
  HostObject* object_of(const Process& process, const ThreadSample& sample);

  const Recording& recording_;
  StackViews& views_;
  Millis until_;
  std::map<std::string, HostObject> objects_;
};

}  // namespace gpuprobe::analyse

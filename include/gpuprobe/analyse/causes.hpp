#pragma once

#include "gpuprobe/analyse/attribution.hpp"

namespace gpuprobe::analyse {

/// Sums attributed stretches into the profile's causes, functions, waits, files and caches.
class CauseTally {
 public:
  void add(const Attribution& attribution, Millis time);
  void fill(const Recording& recording, const DataFiles& files, Profile& profile) const;

 private:
  struct Details {
    Millis time{};
    std::map<std::string, Millis> by_detail;
  };

  struct FunctionTally {
    SlowFunction function;
    std::map<std::optional<int>, Millis> by_line;
    std::map<std::string, Millis> by_innermost;
  };

  struct WaitTally {
    /// By the object and the place that waited.
    std::map<std::pair<std::string, std::string>, LongWait> waits;
    Millis in_page_faults{};
    Millis in_gpu_copies{};
  };

  struct CacheTally {
    Millis time{};
    Millis afresh{};
    Millis reading{};
  };

  void add_wait(const LongWait& wait, Millis time);
  [[nodiscard]] std::vector<SlowFunction> functions() const;
  [[nodiscard]] std::vector<LongWait> waits() const;
  [[nodiscard]] std::vector<FrameworkCache> caches(const Recording& recording) const;

  /// By kind, group and name.
  std::map<std::tuple<CauseKind, std::string, std::string>, Details> causes_;
  /// By file, function, callee, and the line for code outside functions.
  std::map<std::tuple<std::string, std::string, std::string, int>, FunctionTally> functions_;
  /// By kind, and the object or, for files, the mount.
  std::map<std::pair<WaitedFor, std::string>, WaitTally> waits_;
  std::map<std::string, std::pair<Millis, Millis>> file_times_;
  std::map<cuda::CacheId, CacheTally> caches_;
  Millis in_compiler_processes_{};
};

/// "torch", "Inductor" or "load (app.py:12)".
std::string name_of_cause(const Attribution& attribution);

}  // namespace gpuprobe::analyse

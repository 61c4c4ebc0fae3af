#pragma once

#include <set>

#include "gpuprobe/binary/selection.hpp"
#include "gpuprobe/trace/programs.hpp"

namespace gpuprobe::trace {

/// The JIT cache entries that the driver opened in a traced command. The events must outlive it.
class CacheUse {
 public:
  explicit CacheUse(const std::vector<TraceEvent>& events);

  /// An entry that was written before it was read is no hit.
  [[nodiscard]] std::uint64_t hits() const { return hits_; }
  [[nodiscard]] std::uint64_t stores() const { return stores_; }

  /// The driver's compiler also links relocatable code, even when all of it came from the cache. True if
  /// that is all that it can have done for these modules in this process.
  [[nodiscard]] bool only_linked(const binary::Selection& selection, int pid) const;

 private:
  std::uint64_t hits_ = 0;
  std::uint64_t stores_ = 0;
  std::set<int> writers_;
  std::map<int, std::set<std::string_view>> read_by_;
};

}  // namespace gpuprobe::trace

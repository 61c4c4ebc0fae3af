#pragma once

#include <functional>

#include "gpuprobe/analyse/moments.hpp"

namespace gpuprobe::analyse {

struct ChainLink {
  std::size_t process = 0;
  const Moment* moment = nullptr;
};

/// From the command down to the process that holds it up; each waits for the next. Empty if none was seen.
using Chain = std::vector<ChainLink>;
using ChainVisitor = std::function<void(Millis start, Millis end, const Chain& chain)>;

/// Follows the waits from the command down through its children.
class ChainFinder {
 public:
  ChainFinder(const Recording& recording, const ProcessMoments& moments, Millis until);

  /// Nothing for a process that is no rank. A rank's own children are not ranks.
  [[nodiscard]] std::optional<int> rank_of(std::size_t process) const { return ranks_[process]; }
  [[nodiscard]] bool has_ranks() const;
  /// Visits consecutive stretches from 0 to `until`.
  void walk(const ChainVisitor& visit) const;
  /// Visits the stretches in which most other ranks waited for a rank or had finished. Each chain starts at
  /// it.
  void walk_late_ranks(const ChainVisitor& visit) const;

 private:
  [[nodiscard]] Chain chain_from(std::size_t process, Millis time) const;
  [[nodiscard]] bool holds_up_more(const Chain& one, const Chain& other) const;

  const Recording& recording_;
  const ProcessMoments& moments_;
  std::vector<Millis> boundaries_;
  std::vector<std::vector<std::size_t>> children_;
  /// When the last of a process and its descendants ended.
  std::vector<Millis> family_ends_;
  std::vector<std::optional<int>> ranks_;
  std::vector<Millis> lateness_;
};

}  // namespace gpuprobe::analyse

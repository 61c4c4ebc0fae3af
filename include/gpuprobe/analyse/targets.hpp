// Whom a waiting thread waits for.
#pragma once

#include "gpuprobe/analyse/states.hpp"

namespace gpuprobe::analyse {

/// The edges that leave a thread. A wait for a path or a peer outside the command has none.
struct Target {
  /// The other threads of its process.
  bool threads = false;
  /// Positions of processes: children, ranks, a lock's holder, or the other end of a pipe or socket.
  std::vector<std::size_t> processes;
  /// As in WaitInfo.
  std::optional<Weight> yields_to;
  std::optional<Weight> guesses_from;
};

bool descends_from(const Recording& recording, std::size_t process, std::size_t ancestor);

class Targets {
 public:
  Targets(const Recording& recording, const Ranks& ranks);

  [[nodiscard]] Target of(std::size_t process, const Moment& moment, Millis time) const;
  /// Those that are alive at that time, or have a descendant that is.
  [[nodiscard]] std::vector<std::size_t> children_of(std::size_t process, Millis time) const;
  /// When the last of a process and its descendants ended.
  [[nodiscard]] Millis end_of_family(std::size_t process) const { return families_[process].end; }

 private:
  void add_process(std::optional<int> pid, Millis time, Target& target) const;
  [[nodiscard]] bool only_inherited(std::size_t holder, std::size_t waiter,
                                    const std::vector<std::size_t>& holders) const;
  void add_other_ends(std::size_t waiter, const Wait& wait, Millis time, Target& target) const;
  void add_children(std::size_t process, std::optional<int> pid, Millis time, Target& target) const;
  void add_rank_group(std::size_t process, Millis time, Target& target) const;

  const Recording& recording_;
  const Ranks& ranks_;
  std::vector<std::vector<std::size_t>> children_;
  std::vector<Interval> families_;
  std::multimap<int, std::size_t> by_pid_;
  /// By channel: who had it open, and when.
  std::multimap<std::string_view, std::pair<std::size_t, Interval>> holders_;
};

}  // namespace gpuprobe::analyse

// Finds the process whose end began a failure.
#pragma once

#include "gpuprobe/analyse/moments.hpp"
#include "gpuprobe/analyse/targets.hpp"

namespace gpuprobe::analyse {

/// A process's sockets close before it is seen to end, so its peers can report that first.
inline constexpr Millis time_to_be_seen_dead = Seconds(5);
/// A signal to the whole group reaches the command before gpuprobe takes note of it.
inline constexpr Millis lag_of_a_request(200);

/// A process that ended badly, or raised an exception that ended its program.
struct Death {
  std::size_t process = 0;
  Millis at{};
  /// Its last words, unless it carried on after them.
  std::optional<LastError> error;
  /// The process of the command that had sent it a signal to stop.
  std::optional<std::size_t> signal_sender;

  [[nodiscard]] bool is_about(ErrorTopic topic) const { return error && error->topic == topic; }
  [[nodiscard]] bool raised() const { return error && error->exception; }
};

/// Once its script has ended or raised, Python runs only handlers, each with a stack of its own.
bool starts_in_main_script(const Recording& recording, StackId python);

class Deaths {
 public:
  /// What happens from `until` on is left out.
  Deaths(const Recording& recording, const Ranks& ranks, const Snapshots& snapshots, Millis until);

  /// Nothing if every failure of a process was survived. It may be a rank that exited with status 0.
  [[nodiscard]] std::optional<Death> first() const;
  [[nodiscard]] const std::optional<Death>& of(std::size_t process) const { return deaths_[process]; }
  /// Whether the process was there at the end, and waited for something other than clients.
  [[nodiscard]] bool is_left_waiting(std::size_t process) const;
  /// How long its main thread ran in that stretch, but for a Python that is shutting down.
  [[nodiscard]] Millis work_in(std::size_t process, Interval time) const;

 private:
  template <class Share>
  [[nodiscard]] Millis time_in(std::size_t process, Interval time, Share share) const;
  [[nodiscard]] bool is_in_main_script(const Moment* moment) const;
  [[nodiscard]] bool carried_on(std::size_t process, const LastWords& words, Millis since) const;
  [[nodiscard]] std::optional<std::size_t> signal_sender(const Death& death) const;
  [[nodiscard]] std::optional<Death> examine(std::size_t process) const;

  [[nodiscard]] bool was_stopped_by_failing_ancestor(const Death& death) const;
  [[nodiscard]] bool is_grave(const Death& death) const;
  [[nodiscard]] bool moved_on(std::size_t parent, const Death& child, Millis until) const;
  [[nodiscard]] bool followed_from(const Death& parent, const Death& child) const;
  [[nodiscard]] std::optional<Death> earliest(const std::vector<Death>& deaths) const;
  [[nodiscard]] Death origin_of(const Death& death) const;
  [[nodiscard]] bool was_replaced(std::size_t rank) const;
  [[nodiscard]] std::optional<Death> first_dead_rank() const;
  [[nodiscard]] std::optional<Death> rank_that_left(const std::optional<Death>& first_to_fail) const;
  [[nodiscard]] bool is_never_made_up_for(const Death& death) const;

  const Recording& recording_;
  const Ranks& ranks_;
  const Snapshots& snapshots_;
  Millis until_;
  std::vector<std::vector<std::size_t>> children_;
  /// The sampler dates a process by the tick that finds it. The tracer knows better.
  std::vector<Millis> starts_;
  std::vector<std::optional<Death>> deaths_;
};

}  // namespace gpuprobe::analyse

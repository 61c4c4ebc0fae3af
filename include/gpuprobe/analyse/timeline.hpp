#pragma once

#include "gpuprobe/analyse/moments.hpp"

namespace gpuprobe::analyse {

/// Gives each moment of a start to one phase, whichever thread it was in. Where several apply, the most
/// specific wins, and what was timed outranks what was sampled.
class Timeline {
 public:
  void add_timed(Span span);
  void add_sampled(Phase phase, Millis start, Millis end);
  /// Adds every thread's samples: as work in the loader, in the driver or on the host, or as waiting.
  void add_threads(const Recording& recording, StackViews& views);
  /// Fills in `shares` and `spans`.
  void fill(Start& start);

 private:
  struct Edge {
    Millis at;
    std::uint16_t precedence;
    std::int16_t step;
  };

  void add_edges(std::size_t precedence, Millis start, Millis end);
  [[nodiscard]] std::vector<Span> partition(Millis wall);

  std::vector<Edge> edges_;
  std::vector<Span> timed_;
};

}  // namespace gpuprobe::analyse

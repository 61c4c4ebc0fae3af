#pragma once

#include "gpuprobe/util/units.hpp"

namespace gpuprobe::worker {

/// Calls `take` with 1, 2 and so on, up to `most`. After five calls it stops once `allowance` is spent: on a
/// GPU that others use, each one waits for a time slice.
template <class Take>
void sample_within(Millis allowance, std::uint32_t most, Take take) {
  constexpr std::uint32_t fewest = 5;
  const Stopwatch spent;
  for (std::uint32_t taken = 0; taken < most && (taken < fewest || spent.elapsed() < allowance);) {
    take(++taken);
  }
}

}  // namespace gpuprobe::worker

#pragma once

#include "gpuprobe/analyse/attribution.hpp"

namespace gpuprobe::analyse {

/// A lane for each process that lived long enough to matter. `delays` has, by process, the time at the
/// chain's end.
std::vector<Lane> lanes_of(const Recording& recording, const ProcessMoments& moments,
                           const ChainFinder& chains, Attributor& attributor, StackViews& views,
                           const std::map<std::size_t, Millis>& delays);

}  // namespace gpuprobe::analyse

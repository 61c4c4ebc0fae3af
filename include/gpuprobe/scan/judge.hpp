#pragma once

#include "gpuprobe/binary/selection.hpp"
#include "gpuprobe/scan/found.hpp"

namespace gpuprobe {

LoadConditions load_conditions(Arch gpu, std::optional<Version> driver, const Environment& environment);

/// What a file holds, and its verdict under each of `conditions`, with an estimate at `measured_rate` if
/// given.
File judge_file(const FoundFile& found, const std::vector<LoadConditions>& conditions,
                std::optional<Millis> measured_rate = std::nullopt);

}  // namespace gpuprobe

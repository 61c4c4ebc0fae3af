#pragma once

#include "gpuprobe/report/gpu.hpp"

// Each of these needs at least one sample.
namespace gpuprobe::report {

Millis median(Samples samples);
/// By nearest rank, so the result is always one of the samples.
Millis percentile(Samples samples, double share);
Distribution distribution_of(Samples samples);

}  // namespace gpuprobe::report

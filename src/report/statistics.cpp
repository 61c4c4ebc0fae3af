#include "gpuprobe/report/statistics.hpp"

#include <algorithm>
#include <cmath>

namespace gpuprobe::report {

Millis median(Samples samples) {
  std::sort(samples.begin(), samples.end());
  return (samples.at((samples.size() - 1) / 2) + samples.at(samples.size() / 2)) / 2;
}

Millis percentile(Samples samples, double share) {
  std::sort(samples.begin(), samples.end());
  const auto rank = static_cast<std::size_t>(std::ceil(share * static_cast<double>(samples.size())));
  return samples.at(std::max<std::size_t>(rank, 1) - 1);
}

Distribution distribution_of(Samples samples) {
  Distribution distribution{.median = median(samples), .p99 = percentile(samples, 0.99)};
  distribution.samples = std::move(samples);
  return distribution;
}

}  // namespace gpuprobe::report

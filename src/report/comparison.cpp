#include "gpuprobe/report/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "gpuprobe/report/statistics.hpp"

namespace gpuprobe::report {
namespace {

/// The squared standard error of a set's centre, with its outer fifths pulled in as in Yuen's test, so that
/// one stall does not hide a real difference.
double squared_error(Samples samples) {
  std::sort(samples.begin(), samples.end());
  const std::size_t cut = samples.size() / 5;
  const Millis low = samples[cut];
  const Millis high = samples[samples.size() - 1 - cut];
  for (Millis& sample : samples) {
    sample = std::clamp(sample, low, high);
  }
  const Millis mean = std::accumulate(samples.begin(), samples.end(), Millis{}) / samples.size();
  double squares = 0;
  for (const Millis sample : samples) {
    squares += std::pow((sample - mean).count(), 2);
  }
  const auto kept = static_cast<double>(samples.size() - 2 * cut);
  return squares / (kept * (kept - 1));
}

/// Student's t for 99%, two-sided.
double critical_value(std::size_t freedom) {
  constexpr std::array table{9.92, 5.84, 4.60, 4.03, 3.71, 3.50, 3.36, 3.25, 3.17};
  return table.at(std::min(freedom - 2, table.size() - 1));
}

}  // namespace

Comparison compare_samples(const Samples& before, const Samples& after, double drift) {
  Comparison result{.before = median(before), .after = median(after)};
  const Millis smaller = std::min(result.before, result.after);
  if (before.size() < 2 || after.size() < 2) {
    // A lone sample shows no spread. A machine's first CUDA process alone can take twice as long as its
    // second.
    result.noise = 2 * smaller + Millis(250);
  } else {
    const auto freedom = [](const Samples& samples) { return samples.size() - 2 * (samples.size() / 5) - 1; };
    const Millis error(std::sqrt(squared_error(before) + squared_error(after)));
    result.noise = critical_value(freedom(before) + freedom(after)) * error + drift * smaller;
  }
  if (std::chrono::abs(result.after - result.before) > result.noise) {
    result.change = result.after > result.before ? Change::slower : Change::faster;
  }
  return result;
}

}  // namespace gpuprobe::report

#pragma once

#include <algorithm>
#include <cmath>

#include "gpuprobe/render/document.hpp"

namespace gpuprobe::render {

/// Brings a share into the range from 0 to 1. One that is not a number counts as 0.
inline double clamp_share(double share) { return share > 0 ? std::min(share, 1.0) : 0; }

/// Places a chart's points between 0 and 1. The time axis spans whole powers of ten.
class ChartScale {
 public:
  explicit ChartScale(const Chart& chart) {
    for (const Curve& curve : chart.curves) {
      for (const CopyPoint& point : curve.points) {
        smallest_ = std::min(smallest_, point.size_bytes);
        largest_ = std::max(largest_, point.size_bytes);
        low_ = std::min(low_, static_cast<int>(std::floor(decade(point.steady.median))));
        high_ = std::max(high_, static_cast<int>(std::floor(decade(point.steady.median))) + 1);
      }
    }
  }

  [[nodiscard]] double x(std::uint64_t size) const {
    const auto octave = [](std::uint64_t bytes) {
      return std::log2(static_cast<double>(std::max<std::uint64_t>(bytes, 1)));
    };
    return std::clamp(
        (octave(size) - octave(smallest_)) / std::max(octave(largest_) - octave(smallest_), 1.0), 0.0, 1.0);
  }
  [[nodiscard]] double y(Millis time) const { return (decade(time) - low_) / decades(); }

  [[nodiscard]] int decades() const { return std::max(high_ - low_, 1); }
  /// The time at the line `step` decades above the bottom.
  [[nodiscard]] Millis gridline(int step) const { return Millis(std::pow(10.0, low_ + step)); }

  /// Up to five sizes to label.
  [[nodiscard]] std::vector<std::uint64_t> size_marks() const {
    constexpr double nearly_a_quarter = 0.249;
    std::vector<std::uint64_t> marks;
    for (std::uint64_t size = std::max<std::uint64_t>(smallest_, 1);
         size <= largest_ && size <= UINT64_MAX / 4; size *= 2) {
      if (marks.empty() || x(size) - x(marks.back()) >= nearly_a_quarter) {
        marks.push_back(size);
      }
    }
    return marks;
  }

 private:
  // The axis never reaches below a nanosecond or above about a day, as powers of ten of a millisecond.
  static constexpr int lowest_decade = -6;
  static constexpr int highest_decade = 8;

  static double decade(Millis time) {
    if (!(time > Millis{})) {
      return lowest_decade;
    }
    return std::clamp<double>(std::log10(time.count()), lowest_decade, highest_decade);
  }

  std::uint64_t smallest_ = UINT64_MAX;
  std::uint64_t largest_ = 0;
  int low_ = highest_decade;
  int high_ = lowest_decade;
};

}  // namespace gpuprobe::render

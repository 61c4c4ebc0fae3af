#pragma once

#include "gpuprobe/report/gpu.hpp"

namespace gpuprobe::report {

enum class Change { inconclusive, faster, slower };
constexpr auto names_of(Change /*tag*/) { return std::array{"inconclusive", "faster", "slower"}; }

struct Comparison {
  Millis before{};
  Millis after{};
  Millis noise{};
  Change change = Change::inconclusive;

  static void fields(auto& self, auto&& visit) {
    visit("before_ms", self.before, "Median before.");
    visit("after_ms", self.after, "Median after.");
    visit("noise_ms", self.noise, "The largest difference that noise could explain.");
    visit("change", self.change, "Inconclusive unless the difference is larger than that.");
  }
};

/// Compares medians. `drift` is the share by which two sets can differ for reasons that neither set's own
/// spread shows, such as the machine's state at the time. Each set needs at least one sample.
Comparison compare_samples(const Samples& before, const Samples& after, double drift);

}  // namespace gpuprobe::report

#pragma once

#include "gpuprobe/report/run.hpp"
#include "gpuprobe/trace/process_poll.hpp"
#include "gpuprobe/trace/programs.hpp"

namespace gpuprobe::trace {

/// Sorts the stack samples that fall outside traced calls by what was running.
class HostTime {
 public:
  void add_sample(const TraceEvent& sample, const Frames& frames, const Programs& programs);

  /// The time before `until`, by object; the objects with most come first.
  [[nodiscard]] std::vector<report::HostObject> objects(Millis until,
                                                        const std::vector<PollInterval>& polls) const;
  /// Samples in the loader or the driver.
  [[nodiscard]] const std::vector<report::Span>& sampled_spans() const { return spans_; }
  /// Those in a compiler library whose calls were not seen, by the compiler's name.
  [[nodiscard]] std::map<std::string, std::vector<report::Span>> compiler_samples() const;
  [[nodiscard]] bool saw_driver_at_work() const { return driver_samples_ > 1; }

 private:
  struct ObjectSample {
    Millis at;
    Millis cpu;
    const ObjectFile* object;
  };
  std::vector<ObjectSample> samples_;
  std::vector<report::Span> spans_;
  std::map<std::string, std::vector<report::Span>> compiling_;
  int driver_samples_ = 0;
};

}  // namespace gpuprobe::trace

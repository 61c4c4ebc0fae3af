#include "gpuprobe/trace/host_time.hpp"

#include <algorithm>

#include "gpuprobe/report/phases.hpp"
#include "gpuprobe/trace/callers.hpp"

namespace gpuprobe::trace {

void HostTime::add_sample(const TraceEvent& sample, const Frames& frames, const Programs& programs) {
  const ObjectFile* object = working_object(frames, programs);
  if (object == nullptr) {
    return;
  }
  const Millis cpu =
      std::min<Millis>(std::chrono::duration<double, std::nano>(static_cast<double>(sample.values[0])),
                       std::max(sample.start, Millis{}));
  const auto span = [&](report::Phase phase) {
    return report::Span{phase, object->name(), sample.pid, sample.tid, sample.start - cpu, cpu};
  };
  const bool loading = is_in_loader(frames);
  if (const auto compiler = compiler_library(*object); compiler && !loading) {
    compiling_[*compiler].push_back(span(report::Phase::runtime_compile));
  } else if (is_driver_object(*object) && !loading) {
    spans_.push_back(span(report::Phase::driver_other));
    driver_samples_ += object->name().starts_with("libcuda.so") ? 1 : 0;
  } else {
    samples_.push_back({sample.start, cpu, object});
    if (loading) {
      spans_.push_back(span(report::Phase::library_load));
    }
  }
}

std::map<std::string, std::vector<report::Span>> HostTime::compiler_samples() const {
  // A compiler library also runs for a few samples as it is loaded.
  const std::size_t fewest_samples = 15;
  auto compiling = compiling_;
  std::erase_if(compiling, [&](const std::pair<const std::string, std::vector<report::Span>>& compiler) {
    return compiler.second.size() < fewest_samples;
  });
  return compiling;
}

std::vector<report::HostObject> HostTime::objects(Millis until,
                                                  const std::vector<PollInterval>& polls) const {
  std::map<std::string, report::HostObject> by_path;
  for (const ObjectSample& sample : samples_) {
    if (sample.at > until) {
      continue;
    }
    // A thread pool that spins beside the main thread uses much CPU time and delays little.
    const auto poll = std::partition_point(polls.begin(), polls.end(),
                                           [&](const PollInterval& one) { return one.end < sample.at; });
    const double threads = poll != polls.end() && poll->end > poll->start
                               ? std::max(poll->cpu / (poll->end - poll->start), 1.0)
                               : 1;
    by_path[sample.object->path()].cpu += sample.cpu;
    by_path[sample.object->path()].wall += sample.cpu / threads;
  }
  for (const PollInterval& poll : polls) {
    if (poll.waiter != nullptr && poll.end <= until && !is_driver_object(*poll.waiter)) {
      by_path[poll.waiter->path()].waiting += std::max(poll.end - poll.start - poll.cpu, Millis{});
    }
  }
  std::vector<report::HostObject> found;
  for (const auto& [path, time] : by_path) {
    if (time.cpu + time.waiting >= Millis(10)) {
      found.push_back({path, time.cpu, time.waiting, time.wall + time.waiting});
    }
  }
  std::stable_sort(found.begin(), found.end(),
                   [](const report::HostObject& a, const report::HostObject& b) { return a.wall > b.wall; });
  found.resize(std::min<std::size_t>(found.size(), 20));
  return found;
}

}  // namespace gpuprobe::trace

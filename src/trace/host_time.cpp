#include "gpuprobe/trace/host_time.hpp"

#include "gpuprobe/report/phases.hpp"
#include "gpuprobe/trace/callers.hpp"

namespace gpuprobe {

void HostTime::add_sample(const TraceEvent& sample, const Frames& frames, const Programs& programs) {
  const ObjectFile* object = working_object(frames, programs);
  if (object == nullptr) {
    return;
  }
  const Millis cpu = std::min<Millis>(std::chrono::duration<double, std::nano>(static_cast<double>(sample.values[0])), std::max(sample.start, Millis{}));
  const auto span = [&](const char* phase) { return Span{phase, object->name(), sample.pid, sample.tid, sample.start - cpu, cpu}; };
  const bool loading = is_in_loader(frames);
  if (const auto compiler = compiler_library(*object); compiler && !loading) {
    spans_.push_back(span(phase::runtime_compile));
    compiling_.emplace_back(*compiler, spans_.back());
  } else if (is_driver_object(*object) && !loading) {
    spans_.push_back(span(phase::driver_other));
    driver_samples_ += object->name().starts_with("libcuda.so") ? 1 : 0;
  } else {
    samples_.push_back({sample.start, cpu, object});
    if (loading) {
      spans_.push_back(span(phase::library_load));
    }
  }
}

std::vector<HostObject> HostTime::objects(Millis until, const std::vector<PollInterval>& polls) const {
  std::map<std::string, HostObject> by_path;
  for (const ObjectSample& sample : samples_) {
    by_path[sample.object->path()].cpu += sample.at <= until ? sample.cpu : Millis{};
  }
  for (const PollInterval& poll : polls) {
    if (poll.waiter != nullptr && poll.end <= until && !is_driver_object(*poll.waiter)) {
      by_path[poll.waiter->path()].waiting += std::max(poll.end - poll.start - poll.cpu, Millis{});
    }
  }
  std::vector<HostObject> found;
  for (const auto& [path, time] : by_path) {
    if (time.cpu + time.waiting >= Millis(10)) {
      found.push_back({path, time.cpu, time.waiting});
    }
  }
  std::stable_sort(found.begin(), found.end(), [](const HostObject& a, const HostObject& b) { return a.cpu + a.waiting > b.cpu + b.waiting; });
  found.resize(std::min<std::size_t>(found.size(), 20));
  return found;
}

}  // namespace gpuprobe

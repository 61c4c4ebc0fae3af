#include "gpuprobe/trace/cache_use.hpp"

#include <algorithm>

namespace gpuprobe::trace {

CacheUse::CacheUse(const std::vector<TraceEvent>& events) {
  std::set<std::string_view> seen;
  for (const TraceEvent& event : events) {
    if (event.note != tracer::Note::cache_entry) {
      continue;
    }
    const bool fresh = seen.insert(event.text).second;
    if (event.values[0] != 0) {
      ++stores_;
      writers_.insert(event.pid);
    } else {
      hits_ += fresh ? 1U : 0U;
      read_by_[event.pid].insert(event.text);
    }
  }
}

bool CacheUse::only_linked(const binary::Selection& selection, int pid) const {
  if (selection.relinked.empty() || writers_.contains(pid) || !read_by_.contains(pid)) {
    return false;
  }
  const auto needed = std::count_if(selection.modules.begin(), selection.modules.end(),
                                    [](const binary::ChosenModule& chosen) {
                                      return chosen.module->role == binary::Module::Role::relocatable &&
                                             chosen.choice.fit == binary::Fit::jit;
                                    });
  return needed <= std::ssize(read_by_.at(pid));
}

}  // namespace gpuprobe::trace

#include "gpuprobe/trace/launch_tally.hpp"

#include <numeric>

#include "gpuprobe/report/statistics.hpp"

namespace gpuprobe::trace {

void LaunchTally::feed(const TraceEvent& event) {
  using tracer::Role;
  count_ += event.note == tracer::Note::process ? event.values[tracer::launch_count] : 0;
  if (!event.end) {
    return;
  }
  if (event.is(Role::launch) && event.result == 0) {
    (event.values[tracer::launch_ordinal] == 0 ? first_ : steady_).push_back(*event.end - event.start);
    launched_.emplace(event.pid, *event.end);
  } else if ((event.is(Role::wait) || event.is(Role::blocking_copy)) && launched_.contains(event.pid) &&
             event.start >= launched_[event.pid]) {
    first_awaited_ = std::min(first_awaited_.value_or(*event.end), *event.end);
  }
}

void LaunchTally::fill(report::Start& start) const {
  report::Launches& launches = start.launches;
  launches.count = count_;
  launches.kernels = first_.size();
  if (!first_.empty()) {
    launches.first_total = std::accumulate(first_.begin(), first_.end(), Millis{});
    launches.first_median = report::median(first_);
  }
  launches.steady_median = steady_.empty() ? std::nullopt : std::optional(report::median(steady_));
  start.first_kernel = first_awaited_;
  start.kernel_awaited = first_awaited_.has_value();
  if (!start.kernel_awaited) {
    for (const auto& [pid, time] : launched_) {
      start.first_kernel = std::min(start.first_kernel.value_or(time), time);
    }
  }
}

}  // namespace gpuprobe::trace

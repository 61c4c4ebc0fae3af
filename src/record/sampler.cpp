#include "gpuprobe/record/sampler.hpp"

#include <unistd.h>

#include "gpuprobe/cuda/frameworks.hpp"
#include "gpuprobe/host/host.hpp"
#include "gpuprobe/record/ending_reader.hpp"
#include "gpuprobe/record/fabric.hpp"
#include "gpuprobe/record/locks.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::record {
namespace {

/// From a minute on, ticks thin out in proportion to the time, which bounds a long recording.
constexpr double ticks_per_elapsed_time = 6000;

}  // namespace

Sampler::Sampler(Recording& recording, LimitWatcher& limits, const SamplerOptions& options)
    : recording_(recording),
      options_(options),
      stacks_(recording),
      unwinder_(stacks_, options.log != nullptr ? options.log->tracer_path() : ""),
      waits_([this] { return living_pids(); }),
      blockages_([this] { return living_pids(); }),
      network_(recording),
      places_(recording),
      limits_(limits),
      tools_{recording,
             stacks_,
             objects_,
             unwinder_,
             waits_,
             blockages_,
             places_,
             [this] { return now(); },
             options.read_stacks} {
  if (!options.read_stacks) {
    tools_.note_limit(report::SamplingLimit::switched_off, "--no-sampling");
  }
  if (options.read_stacks && !tools_.kernel_shows_calls) {
    tools_.note_limit(report::SamplingLimit::kernel_interfaces, "there is no /proc/PID/task/TID/syscall");
  }
  watch(options.root, now());
  if (recording.attached) {
    for (const int pid : descendants_of(options.root)) {
      watch(pid, now());
    }
  }
  thread_ = std::thread([this] {
    try {
      run();
    } catch (...) {
      failure_ = std::current_exception();
    }
  });
}

void Sampler::run() {
  // The sampler takes at most this share of one processor, on average.
  const double cpu_share = host::usable_cpus() >= 4 ? 0.3 : 0.1;
  constexpr double smoothing = 0.05;
  Millis usual_cost{};
  const Millis began = now();
  for (;;) {
    const Millis time = now();
    const Millis cpu_before = own_cpu_time();
    tick(time);
    usual_cost +=
        smoothing * (std::min(own_cpu_time() - cpu_before, 2 * usual_cost + usual_period) - usual_cost);
    const Millis period =
        std::max({usual_period, (time - began) / ticks_per_elapsed_time, usual_cost / cpu_share});
    std::unique_lock lock(mutex_);
    if (woken_.wait_for(lock, time + period - now(), [this] { return stopping_; })) {
      return;
    }
  }
}

std::vector<int> Sampler::living_pids() const {
  std::vector<int> pids;
  for (const auto& [pid, watcher] : watchers_) {
    pids.push_back(pid);
  }
  return pids;
}

void Sampler::watch(int pid, Millis time) {
  const auto status = watchers_.contains(pid) || pid == options_.helper_pid || pid == ::getpid()
                          ? std::nullopt
                          : execution_status_of(pid);
  // The command itself is recorded even if it has ended already.
  if (!status || (status->has_ended() && !recording_.processes.empty())) {
    return;
  }
  // An orphan counts as a child of the command itself.
  int parent = recording_.processes.empty() ? no_entry : 0;
  if (const auto known = watchers_.find(status->parent); known != watchers_.end()) {
    parent = known->second.position();
  }
  watchers_.try_emplace(pid, tools_, pid, *status, parent, time);
}

/// Where the kernel lists no children, all of /proc is searched for them, less often as that takes longer.
std::vector<int> Sampler::unlisted_processes(Millis time) {
  constexpr int pause_per_scan = 20;
  if (kernel_lists_children_ || time < next_process_scan_) {
    return {};
  }
  const Millis cpu_before = own_cpu_time();
  std::vector<int> pids = descendants_of(recording_.attached ? options_.root : ::getpid());
  next_process_scan_ = time + pause_per_scan * (own_cpu_time() - cpu_before);
  return pids;
}

void Sampler::tick(Millis time) {
  const std::lock_guard lock(tick_mutex_);
  std::vector<int> pids = living_pids();
  if (!recording_.attached) {
    for (const auto& orphan :
         split(read_proc(::getpid(), fmt::format("task/{}/children", ::getpid())).value_or(""), " ")) {
      pids.push_back(parse_integer<int>(orphan).value_or(options_.root));
    }
  }
  append(pids, unlisted_processes(time));
  std::set<int> sampled;
  // By index, since each process adds its children.
  for (std::size_t at = 0; at < pids.size(); ++at) {
    const int pid = pids[at];
    watch(pid, time);
    const auto watcher = watchers_.find(pid);
    if (watcher != watchers_.end() && sampled.insert(pid).second && !watcher->second.sample(time, pids)) {
      // It may have been alive when this tick began.
      watcher->second.finish(now());
      watchers_.erase(watcher);
    }
  }
  if (options_.log != nullptr) {
    follow_log(time);
    count_launches(time);
  }
  if (limits_.is_due(time)) {
    look_at_limits(time);
  }
  if (options_.read_stacks && network_.is_due(time)) {
    network_.look(time, living_pids());
  }
}

void Sampler::look_at_limits(Millis time) {
  std::vector<int> living;
  for (const auto& [pid, watcher] : watchers_) {
    living.push_back(watcher.position());
  }
  limits_.look(time, living);
  const std::lock_guard lock(mutex_);
  live_.memory_near_limit = limits_.memory_near_limit();
}

void Sampler::look_at_path(const std::string& path, int waiter) {
  if (!any_where(recording_.paths, [&](const PathState& known) { return known.path == path; })) {
    recording_.paths.push_back(describe_path(path, waiter, began_));
  }
}

void Sampler::take_entry(const LogEntry& entry, std::size_t index, Millis time) {
  if (entry.note == inject::Note::process) {
    // The process may have ended, and its number gone to a stranger.
    if (is_descendant(entry.pid, ::getpid())) {
      watch(entry.pid, time);
    }
    launch_counts_[entry.pid] = {index, 0};
  } else if (entry.note == inject::Note::polling) {
    const Loop loop = loop_in(entry);
    if (loop.kind == WaitedFor::path || loop.kind == WaitedFor::lock) {
      look_at_path(loop.object, entry.pid);
    }
  } else if (entry.hook != nullptr) {
    running_.push_back(index);
  }
  if (entry.is(inject::Role::launch) && !first_launch_) {
    first_launch_ = entry.start;
  }
  const auto watcher = watchers_.find(entry.pid);
  if (entry.is(inject::Role::upload) && watcher != watchers_.end()) {
    std::string file = watcher->second.image().data_file_at(entry.values[inject::upload_source], entry.start);
    if (!file.empty()) {
      uploads_[index] = std::move(file);
    }
  }
}

void Sampler::follow_log(Millis time) {
  const SharedLog& log = *options_.log;
  std::vector<std::size_t> indexes = std::exchange(unwritten_, {});
  for (const std::size_t size = log.size(); next_entry_ < size; ++next_entry_) {
    indexes.push_back(next_entry_);
  }
  for (const std::size_t index : indexes) {
    const LogEntry entry = log.at(index);
    if (entry.note == inject::Note::none) {
      unwritten_.push_back(index);
    } else {
      take_entry(entry, index, time);
    }
  }
  std::erase_if(running_, [&](std::size_t index) {
    const LogEntry call = log.at(index);
    return call.end || call.hook == nullptr || !watchers_.contains(call.pid);
  });
  LiveState live{.first_launch = first_launch_};
  const LogEntry newest = running_.empty() ? LogEntry() : log.at(running_.back());
  if (newest.is(inject::Role::jit)) {
    live.call = {"PTX JIT", Millis{}};  // many short calls make one stall
  } else if (newest.hook != nullptr) {
    live.call = {newest.function(), newest.start};
  }
  const std::lock_guard lock(mutex_);
  live_.first_launch = live.first_launch;
  live_.call = live.call;
}

void Sampler::count_launches(Millis time) {
  constexpr Millis longest_pause(500);
  for (auto& [pid, watcher] : watchers_) {
    const auto counter = launch_counts_.find(pid);
    if (counter == launch_counts_.end()) {
      continue;
    }
    auto& [entry, last_count] = counter->second;
    const std::uint64_t count = options_.log->at(entry).values[inject::launch_count];
    if (std::exchange(last_count, count) == count) {
      continue;
    }
    std::vector<Interval>& launching = watcher.process().launching;
    if (launching.empty() || time - launching.back().end > longest_pause) {
      launching.push_back({time, time});
    }
    launching.back().end = time;
  }
}

/// Without the tracer no polled path is seen, but a frame can say which lock a build waits for.
void Sampler::look_at_build_locks() {
  for (const Frame& frame : recording_.frames) {
    if (const auto lock = cuda::lock_file_of(frame.function, frame.subject)) {
      look_at_path(*lock, options_.root);
    }
  }
}

LiveState Sampler::live_state() const {
  const std::lock_guard lock(mutex_);
  return live_;
}

std::vector<int> Sampler::living_processes() {
  const std::lock_guard lock(tick_mutex_);
  return living_pids();
}

Recording Sampler::snapshot() {
  const std::lock_guard lock(tick_mutex_);
  places_.finish();
  Recording copy = recording_;
  copy.wall = now();
  copy.ending = report::Ending::until;
  for (const auto& [pid, watcher] : watchers_) {
    copy.processes[static_cast<std::size_t>(watcher.position())].end = copy.wall;
  }
  if (options_.log != nullptr) {
    read_log(*options_.log, uploads_, objects_, unwinder_, copy);
    // The unwinder adds the stacks of the calls to the original.
    copy.frames = recording_.frames;
    copy.stacks = recording_.stacks;
  }
  look_at_fabric(copy);
  drop_unused_network(copy);
  drop_unused_channels(copy);
  drop_needless_words(copy);
  return copy;
}

void Sampler::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  woken_.notify_all();
  if (thread_.joinable()) {
    thread_.join();
  }
}

void Sampler::finish(Millis wall) {
  stop();
  if (failure_) {
    std::rethrow_exception(failure_);
  }
  recording_.wall = wall;
  look_at_limits(wall);
  if (options_.log != nullptr) {
    follow_log(wall);
  }
  for (auto& [pid, watcher] : watchers_) {
    watcher.finish(std::max(wall, watcher.process().end));
  }
  watchers_.clear();
  // The log comes last, since it knows better than the samples when a process ended.
  if (options_.log != nullptr) {
    read_log(*options_.log, uploads_, objects_, unwinder_, recording_);
  }
  if (options_.read_stacks) {
    network_.look(wall, living_pids());
  }
  look_at_fabric(recording_);
  look_at_build_locks();
  for (PathState& state : recording_.paths) {
    const PathState at_end = describe_path(state.path, options_.root, began_);
    state.outlasted = state.age && at_end.age == state.age;
  }
  places_.finish();
  drop_unused_channels(recording_);
}

}  // namespace gpuprobe::record

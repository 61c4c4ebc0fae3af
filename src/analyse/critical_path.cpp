#include "gpuprobe/analyse/critical_path.hpp"

#include <set>

#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::analyse {
namespace {

bool reaches(const Path& path, std::optional<Weight> least) {
  return !path.steps.empty() && least && path.weight >= *least;
}

void keep_heavier(Path& best, Path other) {
  if (!other.steps.empty() && (best.steps.empty() || other.weight > best.weight)) {
    best = std::move(other);
  }
}

/// Whether the path ends in a thread that itself waits for somebody who was not found.
bool ends_in_a_symptom(const Path& path) {
  return path.weight <= Weight::polling || path.steps.back().moment->loop != nullptr;
}

}  // namespace

// NOLINTBEGIN(misc-no-recursion): each process is entered once

/// One walk, at one point in time.
class CriticalPath::Search {
 public:
  Search(const CriticalPath& paths, std::size_t origin, Millis time, Reach reach)
      : paths_(paths), origin_(origin), time_(time), reach_(reach), entered_{origin} {}

  Path from_process(std::size_t process) {
    const Snapshot* snapshot = paths_.snapshots_.at(process, time_);
    if (snapshot != nullptr && snapshot->main != nullptr) {
      return from_thread(process, *snapshot->main, snapshot);
    }
    // What it has left behind carries on.
    return busiest_thread_or_child(process, snapshot);
  }

 private:
  /// `snapshot` is given only for the main thread, which alone may wait for the others.
  Path from_thread(std::size_t process, const Moment& moment, const Snapshot* snapshot) {
    const Target target = paths_.targets_.of(process, moment, time_);
    Path onward;
    if (target.yields_to) {
      onward = heaviest_thread(process, target.threads ? snapshot : nullptr);
      keep_heavier(onward, heaviest_process(target.processes));
    }
    if (!reaches(onward, target.yields_to)) {
      onward = {};
    }
    if (snapshot != nullptr && target.guesses_from && (onward.steps.empty() || ends_in_a_symptom(onward))) {
      Path guess = busiest_thread_or_child(process, snapshot);
      guess.guessed = true;
      if (reaches(guess, target.guesses_from) && !says_less_than(guess, process, moment)) {
        keep_heavier(onward, std::move(guess));
      }
    }
    if (onward.steps.empty()) {
      onward.weight = moment.weight;
    }
    onward.steps.insert(onward.steps.begin(), {process, &moment});
    return onward;
  }

  /// A library's thread that watches its connections all its life, such as Gloo's, is no reason for a wait
  /// that has an object or a line of Python of its own.
  [[nodiscard]] bool says_less_than(const Path& guess, std::size_t process, const Moment& waiter) const {
    const Step& last = guess.steps.back();
    if (guess.weight > Weight::background || last.process != process) {
      return false;
    }
    const Recording& recording = paths_.recording_;
    const bool only_watches = recording.wait_of(*last.moment->sample).event_loop &&
                              last.moment->sample->python == no_stack && waiter.sample->python != no_stack;
    return only_watches || !recording.wait_of(*waiter.sample).object.empty();
  }

  Path busiest_thread_or_child(std::size_t process, const Snapshot* snapshot) {
    Path best = heaviest_thread(process, snapshot);
    keep_heavier(best, heaviest_process(paths_.targets_.children_of(process, time_)));
    return best;
  }

  Path heaviest_thread(std::size_t process, const Snapshot* snapshot) {
    Path best;
    for (std::size_t at = 0; snapshot != nullptr && at < snapshot->others.size(); ++at) {
      Path path = from_thread(process, *snapshot->others[at], nullptr);
      if (path.steps.size() == 1 && path.weight != Weight::working) {
        path.weight = std::min(path.weight, Weight::background);
      }
      keep_heavier(best, std::move(path));
      if (best.weight == Weight::working) {
        break;
      }
    }
    return best;
  }

  /// Of processes that are equally busy, the one that is late is taken, and else the one that ends last.
  Path heaviest_process(std::vector<std::size_t> processes) {
    // All are claimed first, so that none is reached by way of another that merely waits for it too.
    std::erase_if(processes, [&](std::size_t process) {
      return !is_in_reach(process) || !entered_.insert(process).second;
    });
    const auto order = [&](std::size_t process) {
      return std::tuple(paths_.lateness_[process], paths_.targets_.end_of_family(process), process);
    };
    std::sort(processes.begin(), processes.end(),
              [&](std::size_t a, std::size_t b) { return order(a) > order(b); });
    Path best;
    for (auto next = processes.begin(); next != processes.end() && best.weight != Weight::working; ++next) {
      keep_heavier(best, from_process(*next));
    }
    return best;
  }

  [[nodiscard]] bool is_in_reach(std::size_t process) const {
    if (reach_ != Reach::descendants) {
      return reach_ == Reach::command;
    }
    int ancestor = static_cast<int>(process);
    // One rank may have started the others.
    while (std::cmp_greater(ancestor, origin_) && !paths_.ranks_.of(static_cast<std::size_t>(ancestor))) {
      ancestor = paths_.recording_.processes[static_cast<std::size_t>(ancestor)].parent;
    }
    return std::cmp_equal(ancestor, origin_);
  }

  const CriticalPath& paths_;
  std::size_t origin_;
  Millis time_;
  Reach reach_;
  std::set<std::size_t> entered_;
};

// NOLINTEND(misc-no-recursion)

CriticalPath::CriticalPath(const Recording& recording, const Ranks& ranks, const Snapshots& snapshots,
                           Millis ready, Millis first_kernel)
    : recording_(recording),
      ranks_(ranks),
      snapshots_(snapshots),
      targets_(recording, ranks),
      ready_(ready),
      boundaries_{Millis{}, ready, first_kernel, recording.wall},
      lateness_(recording.processes.size()) {
  for (std::size_t process = 0; process < recording.processes.size(); ++process) {
    for (const Snapshot& snapshot : snapshots.of(process)) {
      boundaries_.push_back(snapshot.start);
    }
    for (const Channel& channel : recording.processes[process].channels) {
      boundaries_.insert(boundaries_.end(), {channel.open.start, channel.open.end});
    }
  }
  if (const auto& container = recording.container) {
    boundaries_.insert(boundaries_.end(), {container->pull, container->program_start()});
  }
  std::erase_if(boundaries_, [&](Millis time) { return time < Millis{} || time > recording.wall; });
  std::sort(boundaries_.begin(), boundaries_.end());
  boundaries_.erase(std::unique(boundaries_.begin(), boundaries_.end()), boundaries_.end());
  std::vector<Millis> lateness(lateness_.size());
  walk_late_ranks([&](const Interval& time, const Path& path) {
    lateness[path.steps.front().process] += time.end - time.start;
  });
  lateness_ = std::move(lateness);
}

Path CriticalPath::from(std::size_t process, Millis time, Reach reach) const {
  return Search(*this, process, time, reach).from_process(process);
}

void CriticalPath::walk(const PathVisitor& visit) const {
  for (std::size_t at = 0; at + 1 < boundaries_.size(); ++at) {
    visit({boundaries_[at], boundaries_[at + 1]},
          recording_.processes.empty() ? Path() : from(0, boundaries_[at], Reach::command));
  }
}

std::vector<Path> CriticalPath::late_ranks_at(Millis time) const {
  std::vector<Path> busy;
  std::vector<Path> polling;
  std::size_t present = 0;
  bool any_in_collective = false;
  for (const std::size_t rank : ranks_.all()) {
    const Process& process = recording_.processes[rank];
    const bool has_died = process.end <= time && process.exit && process.exit->failed();
    present += process.start <= time && !has_died ? 1U : 0U;
    Path path = from(rank, time, Reach::descendants);
    if (path.steps.empty() || path.steps.front().process != rank) {
      continue;
    }
    any_in_collective = any_in_collective || path.weight == Weight::among_ranks;
    if (path.weight >= Weight::polling) {
      (path.weight == Weight::polling ? polling : busy).push_back(std::move(path));
    }
  }
  // A rank that polls waits for the busy ones. Without any, it waits for something else, and is late itself.
  std::vector<Path>& late = busy.empty() && any_in_collective ? polling : busy;
  return 2 * late.size() <= present ? std::move(late) : std::vector<Path>();
}

void CriticalPath::walk_late_ranks(const PathVisitor& visit) const {
  if (ranks_.all().size() < 2) {
    return;
  }
  for (std::size_t at = 0; at + 1 < boundaries_.size() && boundaries_[at] < ready_; ++at) {
    for (const Path& path : late_ranks_at(boundaries_[at])) {
      visit({boundaries_[at], boundaries_[at + 1]}, path);
    }
  }
}

}  // namespace gpuprobe::analyse

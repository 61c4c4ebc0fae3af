#include "gpuprobe/analyse/targets.hpp"

#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::analyse {

bool descends_from(const Recording& recording, std::size_t process, std::size_t ancestor) {
  int above = recording.processes[process].parent;
  while (above != no_entry && std::cmp_not_equal(above, ancestor)) {
    above = recording.processes[static_cast<std::size_t>(above)].parent;
  }
  return above != no_entry;
}

Targets::Targets(const Recording& recording, const Ranks& ranks)
    : recording_(recording), ranks_(ranks), children_(recording.processes.size()) {
  for (std::size_t at = 0; at < recording.processes.size(); ++at) {
    const Process& process = recording.processes[at];
    families_.push_back({process.start, process.end});
    by_pid_.emplace(process.pid, at);
    for (const Channel& channel : process.channels) {
      holders_.emplace(channel.name, std::pair(at, channel.open));
    }
  }
  // The tracer sees a process before the sampler does.
  for (const TracedProgram& program : recording.programs) {
    if (const Process* process = recording.process_of(program)) {
      Interval& family = families_[static_cast<std::size_t>(process - recording.processes.data())];
      family.start = std::min(family.start, program.start);
    }
  }
  for (std::size_t at = recording.processes.size(); at-- > 0;) {
    if (recording.processes[at].parent != no_entry) {
      const auto parent = static_cast<std::size_t>(recording.processes[at].parent);
      children_[parent].push_back(at);
      families_[parent].end = std::max(families_[parent].end, families_[at].end);
    }
  }
}

std::vector<std::size_t> Targets::children_of(std::size_t process, Millis time) const {
  std::vector<std::size_t> living;
  for (const std::size_t child : children_[process]) {
    if (families_[child].holds(time)) {
      living.push_back(child);
    }
  }
  return living;
}

void Targets::add_process(std::optional<int> pid, Millis time, Target& target) const {
  const auto [first, last] = by_pid_.equal_range(pid.value_or(0));
  for (auto known = first; known != last; ++known) {
    if (families_[known->second].holds(time)) {
      target.processes.push_back(known->second);
    }
  }
}

/// A worker's own subprocess, such as a compiler, can inherit the worker's end. The path to it leads through
/// the worker, whose stack says what it is for.
bool Targets::only_inherited(std::size_t holder, std::size_t waiter,
                             const std::vector<std::size_t>& holders) const {
  const Process& process = recording_.processes[holder];
  if (process.parent == no_entry || process.python || std::cmp_equal(process.parent, waiter) ||
      !includes(holders, static_cast<std::size_t>(process.parent))) {
    return false;
  }
  return descends_from(recording_, holder, waiter);
}

void Targets::add_other_ends(std::size_t waiter, const Wait& wait, Millis time, Target& target) const {
  std::vector<std::size_t> holders;
  for (const std::string& channel : wait.channels) {
    const auto [first, last] = holders_.equal_range(channel);
    for (auto holder = first; holder != last; ++holder) {
      const auto& [process, open] = holder->second;
      if (open.holds(time)) {
        holders.push_back(process);
      }
    }
  }
  std::copy_if(holders.begin(), holders.end(), std::back_inserter(target.processes),
               [&](std::size_t holder) { return !only_inherited(holder, waiter, holders); });
}

/// `pid` is the number that the parent knows the child by; without one, any child will do.
void Targets::add_children(std::size_t process, std::optional<int> pid, Millis time, Target& target) const {
  std::vector<std::size_t> children = children_of(process, time);
  const std::size_t* named = first_where(children, [&](std::size_t child) {
    return recording_.processes[child].pid == pid || recording_.processes[child].inner_pid == pid;
  });
  append(target.processes, named != nullptr ? std::vector{*named} : children);
}

/// Where no launcher gave out ranks, they are the process's children and siblings.
void Targets::add_rank_group(std::size_t process, Millis time, Target& target) const {
  append(target.processes, ranks_.all());
  const int parent = recording_.processes[process].parent;
  if (ranks_.all().empty()) {
    append(target.processes, children_of(process, time));
  }
  if (ranks_.all().empty() && parent != no_entry) {
    append(target.processes, children_of(static_cast<std::size_t>(parent), time));
  }
}

Target Targets::of(std::size_t process, const Moment& moment, Millis time) const {
  const WaitInfo& info = wait_info(moment.state);
  const Wait& wait = recording_.wait_of(*moment.sample);
  Target target{.yields_to = info.yields_to, .guesses_from = info.guesses_from};
  if (moment.weight == Weight::working) {
    return {};
  }
  add_other_ends(process, wait, time, target);
  if (moment.state == WaitedFor::child) {
    add_children(process, moment.loop != nullptr ? moment.loop->child : wait.pid, time, target);
  } else if (moment.state == WaitedFor::ranks) {
    add_rank_group(process, time, target);
    // Without peers, a collective can wait only for its own threads.
    target.guesses_from = ranks_.has_peers(process) ? std::nullopt : std::optional(Weight::working);
  } else if (moment.loop != nullptr && moment.state != WaitedFor::spin) {
    // What a loop keeps trying may be another rank's to bring about, or a child's. A shell's child that only
    // sleeps is the loop's own pause.
    const PathState* path = recording_.path_state(moment.loop->object);
    add_process(path != nullptr ? path->holder_pid : std::nullopt, time, target);
    if (target.processes.empty() && ranks_.has_peers(process)) {
      add_rank_group(process, time, target);
    }
    target.yields_to = Weight::asleep;
    target.guesses_from = wait.kind == WaitedFor::child ? Weight::blocked : Weight::asleep;
  } else if (wait.event_loop && info.weight == Weight::blocked) {
    // A connection that an event loop watches may just be open. Its threads and pipes wake it too.
    target.threads = true;
    target.yields_to = target.guesses_from = Weight::working;
  } else {
    add_process(wait.pid, time, target);
    target.threads = moment.state == WaitedFor::thread;
  }
  return target;
}

}  // namespace gpuprobe::analyse

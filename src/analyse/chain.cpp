#include "gpuprobe/analyse/chain.hpp"

#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::analyse {
namespace {

/// The first of the launchers' variables that the process has, and its parent has not with that value.
std::optional<int> rank_given_to(const Process& process, const Process& parent) {
  for (const char* variable : cuda::rank_variables) {
    const auto value = get_variable(process.environment, variable);
    if (value && value != get_variable(parent.environment, variable)) {
      return parse_integer<int>(*value);
    }
  }
  return std::nullopt;
}

Urgency urgency_at_end(const Chain& chain) {
  return chain.empty() ? Urgency::idle : chain.back().moment->urgency;
}

}  // namespace

ChainFinder::ChainFinder(const Recording& recording, const ProcessMoments& moments, Millis until)
    : recording_(recording),
      moments_(moments),
      boundaries_{Millis{}, until},
      children_(recording.processes.size()),
      family_ends_(children_.size()),
      ranks_(children_.size()),
      lateness_(children_.size()) {
  for (std::size_t at = recording.processes.size(); at-- > 0;) {
    const Process& process = recording.processes[at];
    family_ends_[at] = std::max(family_ends_[at], process.end);
    if (process.parent != no_entry) {
      const auto parent = static_cast<std::size_t>(process.parent);
      children_[parent].push_back(at);
      family_ends_[parent] = std::max(family_ends_[parent], family_ends_[at]);
      ranks_[at] = rank_given_to(process, recording.processes[parent]);
    }
    for (const Moment& moment : moments.of(at)) {
      boundaries_.push_back(std::clamp(moment.start, Millis{}, until));
    }
  }
  std::sort(boundaries_.begin(), boundaries_.end());
  boundaries_.erase(std::unique(boundaries_.begin(), boundaries_.end()), boundaries_.end());
  std::vector<Millis> lateness(children_.size());
  walk_late_ranks(
      [&](Millis start, Millis end, const Chain& chain) { lateness[chain.front().process] += end - start; });
  lateness_ = std::move(lateness);
}

bool ChainFinder::has_ranks() const {
  return std::count_if(ranks_.begin(), ranks_.end(),
                       [](std::optional<int> rank) { return rank.has_value(); }) > 1;
}

/// Of children that are equally busy, the one that is late is followed, and else the one that ends last.
bool ChainFinder::holds_up_more(const Chain& one, const Chain& other) const {
  const auto weight = [&](const Chain& chain) {
    const std::size_t child = chain.front().process;
    return std::tuple(urgency_at_end(chain), lateness_[child], family_ends_[child]);
  };
  return !one.empty() && (other.empty() || weight(one) >= weight(other));
}

Chain ChainFinder::chain_from(std::size_t process,
                              Millis time) const {  // NOLINT(misc-no-recursion): down the tree
  const Moment* own = moments_.at(process, time);
  if (own != nullptr && own->urgency >= Urgency::blocked) {
    return {{process, own}};
  }
  Chain below;
  for (const std::size_t child : children_[process]) {
    if (recording_.processes[child].start > time || family_ends_[child] <= time) {
      continue;
    }
    Chain candidate = chain_from(child, time);
    if (holds_up_more(candidate, below)) {
      below = std::move(candidate);
    }
  }
  if (own == nullptr) {
    return below;
  }
  // A launcher may sleep between looks at its children, or have a thread that waits on a socket.
  const bool waits_for_child = wait_of(recording_, *own->sample).kind == WaitKind::child;
  const bool child_says_more =
      urgency_at_end(below) >= Urgency::among_ranks && own->urgency != Urgency::among_ranks;
  if (!waits_for_child && !child_says_more) {
    below.clear();
  }
  below.insert(below.begin(), {process, own});
  return below;
}

void ChainFinder::walk(const ChainVisitor& visit) const {
  for (std::size_t at = 0; at + 1 < boundaries_.size(); ++at) {
    visit(boundaries_[at], boundaries_[at + 1], children_.empty() ? Chain() : chain_from(0, boundaries_[at]));
  }
}

void ChainFinder::walk_late_ranks(const ChainVisitor& visit) const {
  std::vector<std::size_t> ranks;
  for (std::size_t process = 0; process < ranks_.size(); ++process) {
    if (ranks_[process]) {
      ranks.push_back(process);
    }
  }
  for (std::size_t at = 0; ranks.size() > 1 && at + 1 < boundaries_.size(); ++at) {
    std::vector<Chain> busy;
    std::size_t started = 0;
    for (const std::size_t rank : ranks) {
      started += recording_.processes[rank].start <= boundaries_[at] ? 1U : 0U;
      Chain chain = chain_from(rank, boundaries_[at]);
      if (urgency_at_end(chain) > Urgency::among_ranks && chain.front().process == rank) {
        busy.push_back(std::move(chain));
      }
    }
    for (std::size_t late = 0; 2 * busy.size() <= started && late < busy.size(); ++late) {
      visit(boundaries_[at], boundaries_[at + 1], busy[late]);
    }
  }
}

}  // namespace gpuprobe::analyse

#include "gpuprobe/trace/timeline.hpp"

#include <algorithm>

#include "gpuprobe/report/phases.hpp"

namespace gpuprobe {
namespace {

/// Most specific first: JIT happens inside a module load, which happens inside a launch.
constexpr std::array<std::string_view, 15> phases_by_rank{
    phase::ptx_jit,         phase::runtime_compile, phase::context_create,    phase::driver_init,
    phase::context_release, phase::module_load,     phase::pinned_allocation, phase::allocation,
    phase::first_launch,    phase::gpu_work,        phase::library_load,      phase::driver_other,
    phase::host_work,       phase::waiting,         phase::unattributed};

/// As a start usually goes.
constexpr std::array<std::string_view, 15> phases_in_order{
    phase::library_load,   phase::host_work,         phase::waiting,      phase::driver_init,
    phase::context_create, phase::ptx_jit,           phase::module_load,  phase::runtime_compile,
    phase::allocation,     phase::pinned_allocation, phase::first_launch, phase::gpu_work,
    phase::driver_other,   phase::context_release,   phase::unattributed};

/// The kernel adds up another process's CPU time only at its timer ticks, so one reading can be this much
/// behind.
constexpr Millis tick(4);
constexpr std::size_t most_spans = 1000;

std::size_t rank_of(std::string_view phase) {
  return static_cast<std::size_t>(std::find(phases_by_rank.begin(), phases_by_rank.end(), phase) -
                                  phases_by_rank.begin());
}

/// Consecutive pieces of the wall clock.
class Partition {
 public:
  explicit Partition(const std::vector<PollInterval>& polls)
      : poll_(polls.begin()), last_poll_(polls.end()) {}

  void assign(std::string_view phase, Millis until) {
    if (until <= reached_) {
      return;
    }
    if (pieces_.empty() || pieces_.back().phase != phase) {
      pieces_.push_back({.phase = std::string(phase), .name = phase_label(phase), .start = reached_});
    }
    pieces_.back().duration = until - pieces_.back().start;
    reached_ = until;
  }

  /// For time that no span covers. It is taken to be like the rest of its poll interval.
  void assign_by_polls(Millis until) {
    for (; poll_ != last_poll_ && reached_ < until; ++poll_) {
      const Millis end = std::min(poll_->end, until);
      const Millis length = poll_->end - poll_->start;
      // On a crowded machine, or under a CPU quota, host work includes waiting for a processor.
      const bool throughout =
          (poll_->runnable && !poll_->paged) || poll_->cpu + (poll_->cpu > tick ? tick : Millis{}) >= length;
      const double busy = throughout ? 1 : poll_->cpu / length;
      assign(phase::host_work, busy == 1 ? end : reached_ + (end - reached_) * busy);
      assign(poll_->blocked || poll_->paged ? phase::waiting : phase::unattributed, end);
      if (poll_->end > until) {
        break;
      }
    }
    assign(phase::unattributed, until);
  }

  std::vector<Span>& pieces() { return pieces_; }

 private:
  std::vector<PollInterval>::const_iterator poll_;
  std::vector<PollInterval>::const_iterator last_poll_;
  std::vector<Span> pieces_;
  Millis reached_{};
};

std::vector<Span> partition_wall_clock(const std::vector<Span>& spans, const std::vector<Span>& sampled,
                                       const std::vector<PollInterval>& polls, Millis wall) {
  std::vector<std::tuple<Millis, std::size_t, int>> edges;
  for (const auto* list : {&spans, &sampled}) {
    for (const Span& span : *list) {
      // Any timed span outranks a sampled one.
      const std::size_t rank = rank_of(span.phase) + (list == &sampled ? phases_by_rank.size() : 0);
      edges.emplace_back(std::clamp(span.start, {}, wall), rank, 1);
      edges.emplace_back(std::clamp(span.start + span.duration, {}, wall), rank, -1);
    }
  }
  edges.emplace_back(wall, 0, 0);
  std::sort(edges.begin(), edges.end());
  Partition partition(polls);
  std::array<int, 2 * phases_by_rank.size()> open{};
  for (const auto& [time, rank, step] : edges) {
    const auto top = static_cast<std::size_t>(
        std::find_if(open.begin(), open.end(), [](int count) { return count > 0; }) - open.begin());
    top < open.size() ? partition.assign(phases_by_rank.at(top % phases_by_rank.size()), time)
                      : partition.assign_by_polls(time);
    open.at(rank) += step;
  }
  return std::move(partition.pieces());
}

void keep_longest(std::vector<Span>& spans) {
  std::stable_sort(spans.begin(), spans.end(),
                   [](const Span& a, const Span& b) { return a.duration > b.duration; });
  spans.resize(std::min(spans.size(), most_spans));
  std::stable_sort(spans.begin(), spans.end(),
                   [](const Span& a, const Span& b) { return a.start < b.start; });
}

}  // namespace

Millis covered_time(std::vector<Span> spans) {
  std::sort(spans.begin(), spans.end(), [](const Span& a, const Span& b) { return a.start < b.start; });
  Millis covered{};
  Millis reached = Millis::min();
  for (const Span& span : spans) {
    covered += std::max(span.start + span.duration - std::max(span.start, reached), Millis{});
    reached = std::max(reached, span.start + span.duration);
  }
  return covered;
}

void build_timeline(Start& start, std::vector<Span> spans, const std::vector<Span>& sampled,
                    const std::vector<PollInterval>& polls) {
  start.spans = partition_wall_clock(spans, sampled, polls, start.wall);
  for (const std::string_view phase : phases_in_order) {
    Share share{std::string(phase)};
    for (const Span& piece : start.spans) {
      if (piece.phase == phase) {
        share.total += piece.duration;
        share.startup += std::clamp(start.startup() - piece.start, {}, piece.duration);
      }
    }
    if (share.total > Millis{} || phase == phase::unattributed) {
      start.shares.push_back(share);
    }
  }
  keep_longest(start.spans);
  std::erase_if(spans, [](const Span& span) {
    return span.duration < Millis(0.05) && span.phase != phase::first_launch;
  });
  keep_longest(spans);
  start.spans.insert(start.spans.end(), spans.begin(), spans.end());
}

}  // namespace gpuprobe

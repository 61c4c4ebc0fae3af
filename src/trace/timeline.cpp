#include "gpuprobe/trace/timeline.hpp"

#include <algorithm>

#include "gpuprobe/report/phases.hpp"

namespace gpuprobe::trace {
namespace {

/// Most specific first: JIT happens inside a module load, which happens inside a launch.
constexpr std::array phases_by_rank{
    report::Phase::ptx_jit,           report::Phase::runtime_compile, report::Phase::context_create,
    report::Phase::driver_init,       report::Phase::context_release, report::Phase::module_load,
    report::Phase::pinned_allocation, report::Phase::allocation,      report::Phase::first_launch,
    report::Phase::gpu_work,          report::Phase::library_load,    report::Phase::driver_other,
    report::Phase::host_work,         report::Phase::waiting,         report::Phase::unattributed};

/// As a start usually goes.
constexpr std::array phases_in_order{
    report::Phase::library_load,      report::Phase::host_work,       report::Phase::waiting,
    report::Phase::driver_init,       report::Phase::context_create,  report::Phase::ptx_jit,
    report::Phase::module_load,       report::Phase::runtime_compile, report::Phase::allocation,
    report::Phase::pinned_allocation, report::Phase::first_launch,    report::Phase::gpu_work,
    report::Phase::driver_other,      report::Phase::context_release, report::Phase::unattributed};

/// The kernel adds up another process's CPU time only at its timer ticks, so one reading can be this much
/// behind.
constexpr Millis tick(4);
constexpr std::size_t most_spans = 1000;

std::size_t rank_of(const report::PhaseName& phase) {
  return static_cast<std::size_t>(std::find(phases_by_rank.begin(), phases_by_rank.end(), phase) -
                                  phases_by_rank.begin());
}

/// Consecutive pieces of the wall clock.
class Partition {
 public:
  explicit Partition(const std::vector<PollInterval>& polls)
      : poll_(polls.begin()), last_poll_(polls.end()) {}

  void assign(report::Phase phase, Millis until) {
    if (until <= reached_) {
      return;
    }
    if (pieces_.empty() || pieces_.back().phase != phase) {
      pieces_.push_back({.phase = phase, .name = report::phase_label(phase), .start = reached_});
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
      assign(report::Phase::host_work, busy == 1 ? end : reached_ + (end - reached_) * busy);
      assign(poll_->blocked || poll_->paged ? report::Phase::waiting : report::Phase::unattributed, end);
      if (poll_->end > until) {
        break;
      }
    }
    assign(report::Phase::unattributed, until);
  }

  std::vector<report::Span>& pieces() { return pieces_; }

 private:
  std::vector<PollInterval>::const_iterator poll_;
  std::vector<PollInterval>::const_iterator last_poll_;
  std::vector<report::Span> pieces_;
  Millis reached_{};
};

std::vector<report::Span> partition_wall_clock(const std::vector<report::Span>& spans,
                                               const std::vector<report::Span>& sampled,
                                               const std::vector<PollInterval>& polls, Millis wall) {
  std::vector<std::tuple<Millis, std::size_t, int>> edges;
  for (const auto* list : {&spans, &sampled}) {
    for (const report::Span& span : *list) {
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

void keep_longest(std::vector<report::Span>& spans) {
  std::stable_sort(spans.begin(), spans.end(),
                   [](const report::Span& a, const report::Span& b) { return a.duration > b.duration; });
  spans.resize(std::min(spans.size(), most_spans));
  std::stable_sort(spans.begin(), spans.end(),
                   [](const report::Span& a, const report::Span& b) { return a.start < b.start; });
}

}  // namespace

Millis covered_time(std::vector<report::Span> spans) {
  std::sort(spans.begin(), spans.end(),
            [](const report::Span& a, const report::Span& b) { return a.start < b.start; });
  Millis covered{};
  Millis reached = Millis::min();
  for (const report::Span& span : spans) {
    covered += std::max(span.start + span.duration - std::max(span.start, reached), Millis{});
    reached = std::max(reached, span.start + span.duration);
  }
  return covered;
}

void build_timeline(report::Start& start, std::vector<report::Span> spans,
                    const std::vector<report::Span>& sampled, const std::vector<PollInterval>& polls) {
  start.spans = partition_wall_clock(spans, sampled, polls, start.wall);
  for (const report::Phase phase : phases_in_order) {
    report::Share share{phase};
    for (const report::Span& piece : start.spans) {
      if (piece.phase == phase) {
        share.total += piece.duration;
        share.startup += std::clamp(start.startup() - piece.start, {}, piece.duration);
      }
    }
    if (share.total > Millis{} || phase == report::Phase::unattributed) {
      start.shares.push_back(share);
    }
  }
  keep_longest(start.spans);
  std::erase_if(spans, [](const report::Span& span) {
    return span.duration < Millis(0.05) && span.phase != report::Phase::first_launch;
  });
  keep_longest(spans);
  start.spans.insert(start.spans.end(), spans.begin(), spans.end());
}

}  // namespace gpuprobe::trace

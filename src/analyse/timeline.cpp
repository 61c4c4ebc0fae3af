#include "gpuprobe/analyse/timeline.hpp"

#include "gpuprobe/analyse/tally.hpp"

namespace gpuprobe::analyse {
namespace {

enum class Evidence { timed, sampled, page_fault };

struct Claim {
  Phase phase;
  Evidence evidence = Evidence::timed;

  bool operator==(const Claim&) const = default;
};

/// JIT happens inside a module load, which happens inside a launch. A page fault inside a copy is the disk's
/// time.
constexpr auto claims = std::to_array<Claim>({{Phase::ptx_jit},
                                              {Phase::runtime_compile},
                                              {Phase::context_create},
                                              {Phase::driver_init},
                                              {Phase::context_release},
                                              {Phase::module_load},
                                              {Phase::waiting, Evidence::page_fault},
                                              {Phase::pinned_allocation},
                                              {Phase::allocation},
                                              {Phase::first_launch},
                                              {Phase::gpu_work},
                                              {Phase::library_load},
                                              {Phase::ptx_jit, Evidence::sampled},
                                              {Phase::runtime_compile, Evidence::sampled},
                                              {Phase::library_load, Evidence::sampled},
                                              {Phase::driver_other, Evidence::sampled},
                                              {Phase::host_work, Evidence::sampled},
                                              {Phase::waiting, Evidence::sampled},
                                              {Phase::unattributed, Evidence::sampled}});

/// As a start usually goes.
constexpr std::array phases_in_order{Phase::library_load,      Phase::host_work,       Phase::waiting,
                                     Phase::driver_init,       Phase::context_create,  Phase::ptx_jit,
                                     Phase::module_load,       Phase::runtime_compile, Phase::allocation,
                                     Phase::pinned_allocation, Phase::first_launch,    Phase::gpu_work,
                                     Phase::driver_other,      Phase::context_release, Phase::unattributed};

std::size_t precedence_of(const Claim& claim) {
  return static_cast<std::size_t>(std::find(claims.begin(), claims.end(), claim) - claims.begin());
}

Claim claim_of(const Recording& recording, const ThreadSample& sample, const NativeView& native) {
  if (sample.state == ThreadState::blocked) {
    const bool fault_in_cuda = wait_of(recording, sample).kind == WaitKind::page_fault &&
                               (native.cuda_call != nullptr || native.in_driver());
    return {Phase::waiting, fault_in_cuda ? Evidence::page_fault : Evidence::sampled};
  }
  if (native.in_loader) {
    return {Phase::library_load, Evidence::sampled};
  }
  return {native.in_driver() ? Phase::driver_other : Phase::host_work, Evidence::sampled};
}

void keep_longest_spans(std::vector<Span>& spans) {
  constexpr std::size_t most_spans = 1000;
  keep_costliest(spans, &Span::duration, most_spans);
  std::stable_sort(spans.begin(), spans.end(),
                   [](const Span& a, const Span& b) { return a.start < b.start; });
}

}  // namespace

void Timeline::add_edges(std::size_t precedence, Millis start, Millis end) {
  const auto level = static_cast<std::uint16_t>(std::min(precedence, claims.size() - 1));
  if (!edges_.empty() && edges_.back().precedence == level && edges_.back().at == start) {
    edges_.back().at = end;
    return;
  }
  edges_.push_back({start, level, 1});
  edges_.push_back({end, level, -1});
}

void Timeline::add_timed(Span span) {
  constexpr Millis shortest_shown(0.05);
  add_edges(precedence_of({span.phase.known().value_or(Phase::unattributed)}), span.start,
            span.start + span.duration);
  if (span.duration >= shortest_shown || span.phase == Phase::first_launch) {
    timed_.push_back(std::move(span));
  }
}

void Timeline::add_sampled(Phase phase, Millis start, Millis end) {
  add_edges(precedence_of({phase, Evidence::sampled}), start, end);
}

void Timeline::add_threads(const Recording& recording, StackViews& views) {
  for (const Process& process : recording.processes) {
    for (const Thread& thread : process.threads) {
      for_each_sample(thread, recording.wall, [&](const ThreadSample& sample, Millis end) {
        add_edges(precedence_of(claim_of(recording, sample, views.native(sample.native))), sample.at, end);
      });
    }
  }
}

std::vector<Span> Timeline::partition(Millis wall) {
  add_sampled(Phase::unattributed, {}, wall);
  std::sort(edges_.begin(), edges_.end(), [](const Edge& a, const Edge& b) { return a.at < b.at; });
  std::vector<Span> pieces;
  std::array<int, claims.size()> open{};
  Millis reached{};
  for (const Edge& edge : edges_) {
    const Millis until = std::min(edge.at, wall);
    const auto* const top = std::find_if(open.begin(), open.end(), [](int count) { return count > 0; });
    if (until > reached && top != open.end()) {
      const Phase phase = claims[static_cast<std::size_t>(top - open.begin())].phase;
      if (pieces.empty() || pieces.back().phase != phase) {
        pieces.push_back({.phase = phase, .name = phase_label(phase), .start = reached});
      }
      pieces.back().duration = until - pieces.back().start;
      reached = until;
    }
    open[edge.precedence] += edge.step;
  }
  return pieces;
}

void Timeline::fill(Start& start) {
  start.spans = partition(start.wall);
  for (const Phase phase : phases_in_order) {
    Share share{phase};
    for (const Span& piece : start.spans) {
      if (piece.phase == phase) {
        share.total += piece.duration;
        share.startup += std::clamp(start.startup() - piece.start, {}, piece.duration);
      }
    }
    if (share.total > Millis{} || phase == Phase::unattributed) {
      start.shares.push_back(share);
    }
  }
  keep_longest_spans(start.spans);
  keep_longest_spans(timed_);
  start.spans.insert(start.spans.end(), timed_.begin(), timed_.end());
}

}  // namespace gpuprobe::analyse

#include "gpuprobe/analyse/hangs.hpp"

#include "gpuprobe/analyse/deadlocks.hpp"
#include "gpuprobe/analyse/deaths.hpp"
#include "gpuprobe/analyse/job.hpp"
#include "gpuprobe/analyse/peers.hpp"
#include "gpuprobe/analyse/thread_stacks.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::analyse {
namespace {

/// The command at one point in time.
class HangAnalysis {
 public:
  HangAnalysis(const Timeline& timeline, Millis end)
      : timeline_(timeline),
        recording_(timeline.recording),
        end_(end),
        job_(job_at(timeline, end)),
        command_(last_wait_of(timeline, 0, Reach::command, end)),
        progress_(last_progress(timeline, end)) {
    for (const Member& member : members()) {
      if (member.wait) {
        waits_.push_back(*member.wait);
      }
    }
    if (command_) {
      waits_.push_back(*command_);
    }
  }

  [[nodiscard]] std::optional<Distributed> distributed() const {
    return job_ ? std::optional(job_->report) : std::nullopt;
  }

  [[nodiscard]] std::vector<StuckThread> threads() const {
    return threads_that_matter(timeline_, waits_, end_ - Millis(1));
  }

  [[nodiscard]] Liveness liveness() const {
    const auto is_unnamed = [](const LastWait& wait) { return wait.state == WaitedFor::unknown; };
    if (!command_ || is_unnamed(*command_)) {
      return Liveness::unknown;
    }
    if (is_serving()) {
      return Liveness::serving;
    }
    return end_ - progress_ < Seconds(2) && progress_ > Millis{} ? Liveness::working : Liveness::waiting;
  }

  [[nodiscard]] std::optional<Hang> hang() const {
    if (!command_) {
      return std::nullopt;
    }
    std::optional<Hang> hang = deadlock();
    if (!hang && is_long(progress_)) {
      hang = any_where(members(), [](const Member& one) { return one.rank.waits_for_ranks(); })
                 ? hang_of_job()
                 : hang_of_command();
    }
    if (hang) {
      hang->lasted = end_ - hang->since;
    }
    return hang;
  }

 private:
  [[nodiscard]] std::span<const Member> members() const {
    return job_ ? std::span<const Member>(job_->members) : std::span<const Member>();
  }

  [[nodiscard]] bool is_long(Millis since) const {
    return end_ - since >= std::clamp(hang_share_of_short_start * end_, shortest_deadlock, shortest_hang);
  }

  [[nodiscard]] bool listens_for_clients(std::size_t position) const {
    const Process& process = recording_.processes[position];
    // In a job, a native thread that listens is the store's, or that of a library of collectives.
    const bool is_in_job = timeline_.ranks.has_peers(position) || (process.job && process.job->launcher);
    return any_where(process.threads, [&](const Thread& thread) {
      const ThreadSample* sample = sample_at(thread, end_ - Millis(1));
      const bool is_programs = sample != nullptr && (sample->python != no_stack || !is_in_job);
      return is_programs && recording_.wait_of(*sample).kind == WaitedFor::client;
    });
  }

  /// A program that is not ready yet may have a thread for metrics, so there only the awaited thread counts.
  [[nodiscard]] bool serves(const LastWait& wait) const {
    if (wait.state == WaitedFor::client || wait.state == WaitedFor::input) {
      return true;
    }
    const int pid = recording_.processes[wait.process()].pid;
    const bool has_listener = any_where(sockets_at(recording_.network, end_).listeners,
                                        [&](const Listener& one) { return one.pid == pid; });
    if (recording_.wait_of(*wait.moment().sample).event_loop && has_listener &&
        wait.state != WaitedFor::ranks && wait.moment().loop == nullptr) {
      return true;
    }
    const bool is_idle = wait.state != WaitedFor::ranks && wait.state != WaitedFor::gpu &&
                         wait_info(wait.state).weight <= Weight::asleep;
    return is_idle && !has_condition(recording_.ready_when) &&
           any_where(wait.path.steps, [&](const Step& step) { return listens_for_clients(step.process); });
  }

  [[nodiscard]] bool is_serving() const {
    return any_where(waits_, [&](const LastWait& wait) { return serves(wait); });
  }

  [[nodiscard]] std::optional<Hang> deadlock() const {
    const bool has_stalled = is_long(progress_) && !is_serving();
    std::optional<Deadlock> found = find_deadlock(timeline_, waits_, end_ - Millis(1), has_stalled);
    if (!found || end_ - found->since < shortest_deadlock) {
      return std::nullopt;
    }
    return Hang{.kind = HangKind::deadlock,
                .since = found->since,
                .last = found->cycle.front(),
                .cycle = found->cycle,
                .cycle_inferred = found->inferred};
  }

  [[nodiscard]] std::optional<Hang> hang_of_command() const {
    // Of ranks that all wait for something else, the command's path has the one that matters.
    Millis since = std::max(progress_, command_->since);
    for (const Member& member : members()) {
      since = std::max(since, member.wait ? member.wait->since : Millis{});
    }
    if (!is_long(since) || command_->is_work() || command_->state == WaitedFor::unknown || is_serving()) {
      return std::nullopt;
    }
    Hang hang{.since = since, .last = describe_last_thread(timeline_, *command_)};
    hang.peer = unreached_peer_of(timeline_, *command_, end_);
    if (hang.peer && hang.peer->fault != PeerFault::silent &&
        (hang.peer->fault != PeerFault::unknown || hang.peer->tries != 0)) {
      hang.kind = HangKind::peer_unreachable;
    }
    return hang;
  }

  [[nodiscard]] std::optional<Hang> hang_of_job() const {
    Hang hang{.since = progress_};
    for (const Member& member : members()) {
      if (member.rank.state == RankState::working || (member.wait && serves(*member.wait))) {
        return std::nullopt;
      }
      hang.since = std::max(hang.since, end_ - member.rank.lasted);
    }
    if (!is_long(hang.since)) {
      return std::nullopt;
    }
    if (recording_.fabric.ras_at > hang.since) {
      hang.ras = recording_.fabric.ras;
    }
    const Member* elsewhere =
        first_where(members(), [](const Member& one) { return !one.rank.waits_for_ranks(); });
    const Member* shown =
        elsewhere != nullptr && elsewhere->wait
            ? elsewhere
            : first_where(members(), [](const Member& one) { return one.wait.has_value(); });
    hang.last = describe_last_thread(timeline_, shown->wait.value());
    const std::optional<Rendezvous>& rendezvous = job_->report.rendezvous;
    if (elsewhere != nullptr) {
      hang.kind = HangKind::rank_missing;
      hang.peer = elsewhere->wait ? unreached_peer_of(timeline_, *elsewhere->wait, end_) : std::nullopt;
    } else if (rendezvous && rendezvous->unreached) {
      hang.kind = HangKind::peer_unreachable;
      hang.peer = rendezvous->unreached;
    } else if (may_wait_for_absent_rank(hang)) {
      hang.kind = HangKind::rank_missing;
    } else {
      hang.kind = HangKind::collective_stuck;
      hang.collective = stuck_collective();
    }
    return hang;
  }

  /// A collective reaches the GPU only after all ranks have set NCCL up.
  [[nodiscard]] bool may_wait_for_absent_rank(const Hang& hang) const {
    const std::optional<RasStatus>& ras = hang.ras;
    if (ras &&
        !(ras->missing_ranks.empty() && ras->lagging_ranks.empty() && ras->initializing_ranks.empty())) {
      return true;
    }
    const Distributed& job = job_->report;
    const bool all_are_here =
        job.ranks.front().rank && std::cmp_greater_equal(job.ranks.size(), job.world_size.value_or(2));
    return !all_are_here && any_where(members(), [](const Member& one) { return !one.on_gpu; });
  }

  [[nodiscard]] StuckCollective stuck_collective() const {
    StuckCollective collective;
    for (const Member& member : members()) {
      const bool is_clearer =
          member.on_gpu && (!collective.nccl || (member.on_gpu->seen && !collective.seen));
      collective = is_clearer ? *member.on_gpu : collective;
    }
    collective.nccl =
        collective.nccl || any_where(waits_, [&](const LastWait& wait) {
          return timeline_.views.native(*wait.moment().sample).is(cuda::Activity::setting_up_nccl);
        });
    collective.peer_access =
        any_where(members(), [](const Member& one) { return one.on_gpu && one.on_gpu->peer_access; });
    collective.iommu = recording_.fabric.iommu;
    for (const InfinibandPort& port : recording_.fabric.ports) {
      collective.has_infiniband = true;
      if (!port.is_active()) {
        collective.inactive_ports.push_back(fmt::format("{} ({})", port.name(), port.state));
      } else if (port.has_device_node == false) {
        collective.unopenable_ports.push_back(port.name());
      }
    }
    return collective;
  }

  const Timeline& timeline_;
  const Recording& recording_;
  Millis end_;
  std::optional<JobAtEnd> job_;
  std::optional<LastWait> command_;
  Millis progress_;
  /// The members', and then the command's.
  std::vector<LastWait> waits_;
};

/// Before ready, the first request to stop, and the first death.
Millis end_of_start(const Recording& recording, const Start& start) {
  Millis end = std::min(start.explained(), recording.wall);
  if (recording.stop_request) {
    end = std::min(end, recording.stop_request->at - lag_of_a_request);
  }
  return std::max(start.failure ? std::min(end, start.failure->at) : end, Millis{});
}

void take_findings(const HangAnalysis& analysis, std::optional<Hang> hang, bool attached, Start& start) {
  start.distributed = analysis.distributed();
  start.liveness = hang ? Liveness::waiting : analysis.liveness();
  start.hang = std::move(hang);
  if (start.hang && start.failure && start.failure->outside_signal) {
    start.failure->outside_signal->progressing = false;
  }
  if (attached || start.hang) {
    start.threads = analysis.threads();
  }
}

}  // namespace

void describe_ending(const Timeline& timeline, Start& start) {
  const Recording& recording = timeline.recording;
  const Millis end = end_of_start(recording, start);
  const bool was_ready = has_condition(recording.ready_when) && start.ready;
  const bool has_finished = recording.ending == Ending::exited && !start.failure && !recording.interrupted;
  if (recording.processes.empty() || was_ready || has_finished) {
    const std::optional<JobAtEnd> job = job_at(timeline, end);
    start.distributed = job ? std::optional(job->report) : std::nullopt;
    return;
  }
  // A process whose wait times out works for a moment before it fails, and so does one that gets a
  // scheduler's signal before gpuprobe does. A plain wait that had ended, or that a death followed, is no
  // hang.
  constexpr Millis step(500);
  const bool has_died = start.failure && !start.failure->outside_signal;
  const bool was_signalled = !has_died && (start.failure || recording.stop_request);
  const int steps_back = has_died ? 10 : (was_signalled ? 4 : 0);
  const HangAnalysis at_end(timeline, end);
  for (int back = 0; back <= steps_back && end - back * step >= shortest_deadlock; ++back) {
    const HangAnalysis analysis = back == 0 ? at_end : HangAnalysis(timeline, end - back * step);
    if (auto hang = analysis.hang(); hang && (hang->kind != HangKind::wait || (back == 0 && !has_died))) {
      take_findings(analysis, std::move(hang), recording.attached, start);
      return;
    }
  }
  take_findings(at_end, std::nullopt, recording.attached, start);
}

}  // namespace gpuprobe::analyse

#include "gpuprobe/diagnose/hang_rules.hpp"

namespace gpuprobe::diagnose {
namespace {

std::string stuck_thread_text(const StuckThread& thread) {
  return fmt::format("{} is {}", thread.name, activity_text(thread.activity, thread.site));
}

std::string as_sentence(std::string text) {
  if (!text.empty()) {
    text.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(text.front())));
  }
  return text + ".";
}

void explain_deadlock(const Hang& hang, Finding& finding) {
  const auto has = [&](std::string_view words) {
    return any_where(hang.cycle, [&](const StuckThread& thread) { return contains(thread.activity, words); });
  };
  for (std::size_t at = 0; at < hang.cycle.size(); ++at) {
    std::string text = stuck_thread_text(hang.cycle[at]);
    if (!hang.cycle_inferred && hang.cycle.size() > 1) {
      text += fmt::format(", and needs {}", hang.cycle[(at + 1) % hang.cycle.size()].name);
    }
    finding.evidence.push_back(text + ".");
  }
  if (hang.cycle_inferred) {
    finding.evidence.emplace_back(
        "Such a lock does not show its owner. Every thread that could release it waits too, with no time "
        "limit.");
  }
  if (has("the GIL")) {
    finding.remedy = "Release the GIL before taking that mutex, or do not ask for the GIL while holding it.";
  } else if (has("a full pipe")) {
    finding.remedy =
        "Read what the writer sends before waiting for it: communicate() instead of wait(), or get() before "
        "join().";
  } else if (has("reading from")) {
    finding.remedy = "One side must write first, or close its copy of the end that it does not use.";
  } else if (hang.cycle.size() == 1) {
    finding.remedy =
        "It holds the lock itself, or the holder has ended, or was not copied by a fork. Use a re-entrant "
        "lock, "
        "or start workers with \"spawn\".";
  } else if (std::all_of(hang.cycle.begin(), hang.cycle.end(),
                         [](const StuckThread& thread) {
                           return contains(thread.activity, "lock") || contains(thread.activity, "mutex");
                         }) &&
             !has("a thread or")) {
    finding.remedy = "Take the locks in the same order everywhere.";
  } else {
    finding.remedy = "Release the lock before waiting for the thread or process that needs it.";
  }
}

void explain_late_rank(const Hang& hang, const LocalRank& late, Finding& finding) {
  const std::string name = ranks_text({late.rank.value_or(0)});
  finding.subject = name;
  if (late.state == RankState::ended) {
    finding.evidence.push_back(
        fmt::format("Process {} ended {} before.", late.pid, format_duration(late.lasted)));
    finding.remedy =
        fmt::format("Every rank must make the same collective calls. See why {} left early.", name);
    return;
  }
  finding.evidence.push_back(
      fmt::format("Process {} has been there for {}.", late.pid, format_duration(late.lasted)));
  if (hang.last.object.starts_with('/')) {
    finding.evidence.push_back(fmt::format("The path is {}.", hang.last.object));
  }
  if (hang.peer) {
    finding.evidence.push_back(fmt::format("What it waits for: {}.", unreached_text(*hang.peer)));
  }
  if (late.waits_for == WaitedFor::stopped) {
    finding.remedy = "Find what stopped it, such as a debugger or job control. This resumes it:";
    finding.commands = {fmt::format("kill -CONT {}", hang.last.pid)};
  } else if (late.waits_for == WaitedFor::file || late.waits_for == WaitedFor::page_fault) {
    finding.remedy = "Check that file's mount on this node. The other ranks only wait for this one.";
  } else {
    finding.remedy =
        fmt::format("Find why that wait of {} does not end. The other ranks only wait for it.", name);
  }
}

void explain_absent_ranks(const Start& start, const Distributed& job, Finding& finding) {
  const std::optional<Rendezvous>& rendezvous = job.rendezvous;
  const bool has_ranks = !job.ranks.empty() && job.ranks.front().rank;
  if (has_ranks && job.world_size) {
    finding.evidence.push_back(
        fmt::format("This command has {} of the job's {} ranks.", job.ranks.size(), *job.world_size));
  }
  if (rendezvous && !rendezvous->joined_from.empty()) {
    constexpr std::size_t most_addresses = 8;
    finding.evidence.push_back(fmt::format("This node hosts the rendezvous, and has connections from {}.",
                                           listing(rendezvous->joined_from, most_addresses)));
  } else if (rendezvous && !rendezvous->hosted_here && !has_ranks) {
    finding.evidence.emplace_back("This node has reached the host, which alone knows how many have joined.");
  }
  const bool is_one_node = job.nodes == 1 || (job.world_size && job.world_size == job.local_world_size);
  if (start.profile.value().attached && is_one_node) {
    finding.remedy = "Give --pid the launcher's process, to see all the ranks.";
  } else if (is_one_node && start.hang->ras) {
    finding.remedy = "Look at the stack of the rank that NCCL names.";
  } else if (is_one_node) {
    finding.remedy = "Start as many ranks as the world size says, or correct that size.";
  } else {
    finding.remedy =
        std::string(joined_text(job).empty() ? ""
                                             : "Check that the job's size is right, and that every node has "
                                               "started and can reach this one. ") +
        "To find the node, start each under `gpuprobe run --json 'reports/%h.json'`, and run `gpuprobe fleet "
        "reports/`.";
  }
}

void add_ras_evidence(const RasStatus& ras, Finding& finding) {
  finding.evidence.push_back(
      ras.problems.empty() ? "NCCL's RAS reports no error. It does not see a transfer that is stuck."
                           : fmt::format("NCCL's RAS reports {}. Its ranks count within a communicator.",
                                         listing(ras.problems)));
}

const UnreachedPeer* taken_port(const Start& start) {
  const auto* rendezvous =
      start.distributed && start.distributed->rendezvous ? &*start.distributed->rendezvous : nullptr;
  const bool is_taken =
      rendezvous != nullptr && rendezvous->unreached && rendezvous->unreached->fault == PeerFault::port_taken;
  return is_taken && (start.failure || start.hang) ? &*rendezvous->unreached : nullptr;
}

}  // namespace

std::optional<Finding> hang_finding(const Start& start) {
  if (const UnreachedPeer* peer = taken_port(start)) {
    Finding finding = make_finding(Code::peer_unreachable, peer->str(), unreached_text(*peer));
    explain_unreached(start, *peer, finding);
    return finding;
  }
  if (!start.hang || start.hang->kind == HangKind::wait) {
    return std::nullopt;
  }
  const Hang& hang = *start.hang;
  const Distributed job = start.distributed.value_or(Distributed());
  const auto finding_of = [&](Code code) { return make_finding(code, "command", hang_text(hang, job)); };
  Finding finding;
  if (hang.kind == HangKind::deadlock) {
    finding = finding_of(Code::deadlock);
    finding.summary = replace_all(finding.summary, "deadlock: ", "");
    explain_deadlock(hang, finding);
  } else if (hang.kind == HangKind::peer_unreachable) {
    finding = finding_of(Code::peer_unreachable);
    finding.subject = hang.peer.value().str();
    explain_unreached(start, *hang.peer, finding);
  } else if (hang.kind == HangKind::collective_stuck) {
    finding = finding_of(Code::collective_stuck);
    explain_stuck_collective(hang.collective.value(), job, finding);
  } else if (const LocalRank* late =
                 first_where(job.ranks, [](const LocalRank& one) { return !one.waits_for_ranks(); })) {
    finding = finding_of(Code::rank_missing);
    explain_late_rank(hang, *late, finding);
  } else {
    finding = finding_of(Code::rank_missing);
    explain_absent_ranks(start, job, finding);
  }
  if (hang.ras) {
    add_ras_evidence(*hang.ras, finding);
  }
  // Nobody has said by when a running process should be ready, and a few seconds at a barrier are common.
  const bool may_yet_end = hang.kind == HangKind::rank_missing || hang.kind == HangKind::collective_stuck;
  if (start.profile.value().attached && may_yet_end && hang.lasted < stall_notice_after) {
    finding.severity = Severity::warning;
  }
  return finding;
}

std::string hang_sentence(const Start& start) {
  if (const UnreachedPeer* peer = taken_port(start)) {
    return as_sentence(unreached_text(*peer));
  }
  if (!start.hang) {
    const std::vector<LocalRank> ranks =
        start.distributed ? start.distributed->ranks : std::vector<LocalRank>();
    const bool some_wait = any_where(
        ranks, [](const LocalRank& one) { return one.waits_for_ranks() && one.lasted >= Seconds(1); });
    const bool some_work =
        any_where(ranks, [](const LocalRank& one) { return one.state == RankState::working; });
    const bool was_cut_short = !start.failure || start.failure->outside_signal;
    return some_wait && some_work && was_cut_short && start.liveness == Liveness::working
               ? fmt::format("It was still making progress: {}.", rank_groups_text(ranks))
               : "";
  }
  const Hang& hang = *start.hang;
  // A short plain wait is in the causes already.
  if (hang.kind == HangKind::wait && hang.lasted < stall_notice_after) {
    return "";
  }
  const bool has_died = start.failure && !start.failure->outside_signal;
  return fmt::format("{} progress for {}: {}.", has_died ? "Before that, no" : "No",
                     format_duration(hang.lasted), hang_text(hang, start.distributed));
}

bool is_part_of_hang(const Start& start, const LongWait& wait) {
  if (!start.hang || start.hang->kind == HangKind::wait) {
    return false;
  }
  if (wait.kind == WaitedFor::peer || wait.kind == WaitedFor::name_lookup) {
    return start.hang->kind == HangKind::peer_unreachable && 2 * wait.time >= start.hang->lasted;
  }
  return wait.kind == WaitedFor::lock && start.hang->kind == HangKind::deadlock && wait.unfinished;
}

void drop_symptoms(const Start& start, Findings& findings) {
  const bool is_idle_server = start.profile.value().attached && start.liveness == Liveness::serving;
  const bool is_explained = start.hang && start.hang->kind != HangKind::wait;
  std::erase_if(findings, [&](const Finding& finding) {
    const bool is_the_hang = is_explained && finding.time >= start.hang->lasted / 2;
    return finding.code == Code::slow_function && (is_idle_server || is_the_hang);
  });
}

}  // namespace gpuprobe::diagnose

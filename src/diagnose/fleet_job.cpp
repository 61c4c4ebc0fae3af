#include "gpuprobe/diagnose/fleet_job.hpp"

namespace gpuprobe::diagnose {
namespace {

constexpr std::size_t most_nodes_named = 5;

/// "a, b and 7 more", where only the first names are known.
std::string some_of(Strings names, std::uint64_t count) {
  names.resize(std::min(names.size(), most_nodes_named));
  if (count > names.size()) {
    names.push_back(fmt::format("{} more", count - names.size()));
  }
  return listing(names);
}

std::string names_of_missing(const MissingReports& missing) {
  return missing.names.empty() ? counted(missing.count, missing.counts_tasks ? "task" : "node")
                               : some_of(missing.names, missing.count);
}

/// "rank 3 on node-b", or "node-b".
std::string name_of_suspect(const Suspect& suspect) {
  if (suspect.ranks.empty()) {
    return suspect.task ? fmt::format("task {} on {}", *suspect.task, suspect.node) : suspect.node;
  }
  return fmt::format("{} on {}", ranks_text(suspect.ranks), suspect.node);
}

/// Puts one job's outcome into words.
class JobVerdict {
 public:
  explicit JobVerdict(const Job& job)
      : job_(job), first_(job.suspects.empty() ? Suspect() : job.suspects.front()) {}

  [[nodiscard]] Strings sentences() const {
    Strings sentences{opening()};
    const Strings victims = victim_clauses();
    if (!victims.empty()) {
      sentences.push_back(listing(victims) + ".");
    }
    if (job_.missing.count != 0 && job_.outcome != JobOutcome::absent) {
      sentences.push_back(missing_report_finding(job_.missing).summary + ".");
    }
    return sentences;
  }

  [[nodiscard]] Findings findings() const {
    Findings findings;
    if (std::optional<Finding> finding = leading_finding()) {
      add_evidence(*finding);
      findings.push_back(std::move(*finding));
    }
    if (job_.missing.count != 0 && job_.outcome != JobOutcome::absent) {
      findings.push_back(missing_report_finding(job_.missing));
    }
    return findings;
  }

 private:
  [[nodiscard]] JobOutcome outcome() const { return job_.outcome.known().value_or(JobOutcome::unknown); }
  [[nodiscard]] std::string title() const {
    std::string name = job_.name.value_or("the job");
    name.front() = static_cast<char>(std::toupper(name.front()));
    return name;
  }
  [[nodiscard]] std::string unit() const { return job_.counts_tasks ? "task" : "node"; }
  [[nodiscard]] std::string why() const { return job_.cause ? ": " + job_.cause->summary : ""; }
  [[nodiscard]] std::string suspects() const {
    Strings names;
    for (const Suspect& suspect : job_.suspects) {
      names.push_back(name_of_suspect(suspect));
    }
    return some_of(names, job_.suspect_count);
  }
  [[nodiscard]] bool is_plural() const { return job_.suspect_count > 1 || first_.ranks.size() > 1; }
  [[nodiscard]] const char* was() const { return is_plural() ? "were" : "was"; }
  /// ", reading shard-3.idx at train.py:12", of the first suspect.
  [[nodiscard]] std::string doing() const {
    if (first_.activity.empty()) {
      return "";
    }
    return (is_plural() ? ", the first " : ", ") + activity_text(first_.activity, first_.site);
  }

  [[nodiscard]] std::string opening() const {
    const std::string reporters = job_.missing.count == 0
                                      ? fmt::format("in all {} reports", job_.reports)
                                      : "in the " + counted(job_.reports, "report") + " here";
    switch (outcome()) {
      case JobOutcome::fine:
        return fmt::format("{} started, with no failure or hang {}.", title(), reporters);
      case JobOutcome::late:
        return fmt::format("{} started, but {}.", title(), clause());
      case JobOutcome::stopped:
        return fmt::format("{} was stopped from outside, with no failure or hang {}.", title(), reporters);
      case JobOutcome::mixed:
        return fmt::format("There is no verdict on {}: {}.", job_.name.value_or("the job"), clause());
      case JobOutcome::died:
      case JobOutcome::unknown:
        return fmt::format("{} failed: {}.", title(), clause());
      default:
        return fmt::format("{} {}: {}.", title(), job_.lost_peer != 0 ? "failed" : "was held up", clause());
    }
  }

  [[nodiscard]] std::string clause() const {
    switch (outcome()) {
      case JobOutcome::died:
        return death_clause();
      case JobOutcome::absent:
        return absence_clause();
      case JobOutcome::unreachable:
        return fmt::format("on {}{}", suspects(),
                           job_.cause ? ", " + job_.cause->summary : ", a peer cannot be reached");
      case JobOutcome::host_unreachable:
        return fmt::format("no other node reached the rendezvous on {}", first_.node);
      case JobOutcome::stuck:
        return fmt::format("{} {} stuck{}", suspects(), was(), first_.activity.empty() ? why() : doing());
      case JobOutcome::behind:
        return fmt::format("{} had not arrived, and {} still working{}", suspects(), was(), doing());
      case JobOutcome::left:
        return fmt::format("{} ended without an error while other ranks still needed {}", suspects(),
                           is_plural() ? "them" : "it");
      case JobOutcome::late:
        return fmt::format("{} {} {}{} late", suspects(), was(), job_.suspect_count > 1 ? "up to " : "",
                           format_duration(first_.time.value_or(Millis{})));
      case JobOutcome::all_waiting:
        return waiting_clause();
      case JobOutcome::mixed:
        return fmt::format("its {} reports cannot all be of one run", job_.reports);
      case JobOutcome::stopped:
        return "the job was stopped from outside";
      default:
        return "the reports do not show where that began";
    }
  }

  [[nodiscard]] std::string death_clause() const {
    const std::string place =
        first_.task ? fmt::format("{} in task {}", first_.node, *first_.task) : first_.node;
    const std::string death =
        fmt::format("on {}, {}", place, job_.cause ? job_.cause->summary : "a process died");
    if (job_.suspect_count == 1) {
      return "the first death was " + death;
    }
    if (job_.same_cause == job_.suspect_count) {
      return fmt::format("{} failed in the same way; {}", counted(job_.suspect_count, unit()), death);
    }
    return fmt::format("{} failed, in an unknown order; {}", counted(job_.suspect_count, unit()), death);
  }

  [[nodiscard]] std::string absence_clause() const {
    const std::string missing = names_of_missing(job_.missing);
    const std::optional<Rendezvous>& rendezvous = job_.rendezvous;
    const bool none_joined =
        rendezvous && rendezvous->counts_nodes &&
        std::cmp_equal(rendezvous->expected.value_or(0) - rendezvous->joined.value_or(0), job_.missing.count);
    const bool at_rendezvous = !job_.ranks.empty() && job_.ranks.front().state == RankState::rendezvous;
    if (none_joined || (job_.missing.count == 1 && at_rendezvous)) {
      return fmt::format("{} never arrived, and gave no report", missing);
    }
    return fmt::format("nothing failed first on the nodes that reported, so look at {}, which gave no report",
                       missing);
  }

  [[nodiscard]] std::string waiting_clause() const {
    if (job_.rendezvous) {
      return fmt::format("all {} wait at the rendezvous, which expects {} {}", counted(job_.reports, unit()),
                         job_.rendezvous->expected.value_or(0),
                         job_.rendezvous->counts_nodes ? "nodes" : "ranks");
    }
    const std::string place =
        job_.ranks.size() == 1 ? activity_text(job_.ranks[0].activity, job_.ranks[0].site) : "for each other";
    return fmt::format(
        "the ranks of all {} wait {}{}", counted(job_.reports, unit()), place,
        job_.suspects.empty() ? "" : fmt::format(", and the settings of {} differ", suspects()));
  }

  [[nodiscard]] Strings victim_clauses() const {
    Strings clauses;
    if (job_.outcome == JobOutcome::all_waiting || job_.outcome == JobOutcome::stopped) {
      return clauses;
    }
    if (job_.waiting != 0) {
      clauses.push_back(fmt::format("{} kept waiting", counted(job_.waiting, "other " + unit())));
    }
    if (job_.lost_peer != 0) {
      clauses.push_back(fmt::format("{} failed after losing a peer or timing out",
                                    counted(job_.lost_peer, clauses.empty() ? "other " + unit() : unit())));
    }
    return clauses;
  }

  /// With the code, evidence and remedy of the node's own finding, where that gives the reason.
  [[nodiscard]] Finding from_cause(Code otherwise) const {
    Finding finding = job_.cause.value_or(make_finding(otherwise, "", ""));
    if (!finding.code.known()) {
      finding.code = otherwise;
    }
    finding.severity = Severity::error;
    finding.waived.reset();
    finding.group.reset();
    finding.time.reset();
    return finding;
  }

  [[nodiscard]] static Finding with_remedy(Code code, std::string remedy) {
    Finding finding = make_finding(code, "", "");
    finding.severity = Severity::error;
    finding.remedy = std::move(remedy);
    return finding;
  }

  [[nodiscard]] Finding stuck_finding() const {
    if (job_.cause && job_.cause->code != Code::process_died) {
      return from_cause(Code::rank_missing);
    }
    if (first_.waits_for == WaitedFor::ranks) {
      return with_remedy(Code::rank_missing,
                         "Every rank must make the same collective calls, in the same order.");
    }
    if (first_.waits_for == WaitedFor::file || first_.waits_for == WaitedFor::page_fault) {
      return with_remedy(Code::rank_missing,
                         fmt::format("Check that file, and its mount on {}.", first_.node));
    }
    return with_remedy(Code::rank_missing,
                       "Find out why it does not get past that. Its report has its stack.");
  }

  [[nodiscard]] Finding host_finding() const {
    Finding finding = from_cause(Code::peer_unreachable);
    if (job_.cause) {
      finding.evidence.insert(finding.evidence.begin(),
                              fmt::format("One of them says: {}.", job_.cause->summary));
    }
    return finding;
  }

  [[nodiscard]] Finding waiting_finding() const {
    if (job_.rendezvous) {
      return with_remedy(
          Code::rank_missing,
          "Every node gave a report, so check the numbers: --nnodes or WORLD_SIZE must be the same on "
          "all nodes and fit what the scheduler starts, and no two may have the same rank.");
    }
    Finding finding =
        job_.cause && job_.cause->code == Code::collective_stuck
            ? from_cause(Code::collective_stuck)
            : with_remedy(Code::collective_stuck,
                          "Check the network between the nodes, and the interface that each uses.");
    if (!job_.suspects.empty()) {
      finding.remedy = "First give all nodes the same settings. " + finding.remedy;
    }
    return finding;
  }

  [[nodiscard]] Finding unknown_finding() const {
    Finding finding = with_remedy(
        Code::command_failed, "Read the nodes' own reports with `gpuprobe show`, and the scheduler's log.");
    if (job_.cause) {
      finding.evidence = {fmt::format("One of them says: {}.", job_.cause->summary)};
    }
    return finding;
  }

  [[nodiscard]] std::optional<Finding> finding_of_outcome() const {
    switch (outcome()) {
      case JobOutcome::fine:
        return std::nullopt;
      case JobOutcome::late:
        return late_finding();
      case JobOutcome::stopped:
        return from_cause(Code::stopped_from_outside);
      case JobOutcome::died:
        return from_cause(Code::process_died);
      case JobOutcome::absent:
        return with_remedy(
            Code::rank_missing,
            "Ask the scheduler what became of it: it did not start, it was killed without warning, or "
            "its report is elsewhere.");
      case JobOutcome::unreachable:
        return from_cause(Code::peer_unreachable);
      case JobOutcome::host_unreachable:
        return host_finding();
      case JobOutcome::stuck:
        return stuck_finding();
      case JobOutcome::behind:
        return with_remedy(
            Code::rank_missing,
            "Give the job more time, or shorten that work. Its report says where its time went.");
      case JobOutcome::left:
        return with_remedy(
            Code::rank_missing,
            "Make every rank reach the same collectives before it exits. With --until, the condition "
            "must be met on every node.");
      case JobOutcome::all_waiting:
        return waiting_finding();
      case JobOutcome::mixed:
        return make_finding(Code::reports_mixed, "", "");
      case JobOutcome::unknown:
        break;
    }
    return unknown_finding();
  }

  [[nodiscard]] Finding late_finding() const {
    Finding finding =
        with_remedy(Code::late_rank,
                    "Its report says where its time went; `gpuprobe diff` compares it with another node's.");
    finding.severity = Severity::warning;
    finding.time = first_.time;
    if (!first_.activity.empty()) {
      finding.evidence = {
          fmt::format("Most of the extra time on {} went to {}.", first_.node, first_.activity)};
    }
    return finding;
  }

  [[nodiscard]] std::optional<Finding> leading_finding() const {
    std::optional<Finding> finding = finding_of_outcome();
    if (finding) {
      finding->subject = job_.suspects.empty() ? job_.name.value_or("job") : first_.node;
      finding->summary = clause();
    }
    return finding;
  }

  void add_evidence(Finding& finding) const {
    Strings& evidence = finding.evidence;
    if (const auto& rendezvous = job_.rendezvous) {
      evidence.push_back(fmt::format("{} of {} {} had joined the rendezvous.", rendezvous->joined.value_or(0),
                                     rendezvous->expected.value_or(0),
                                     rendezvous->counts_nodes ? "nodes" : "ranks"));
    }
    if (job_.outcome == JobOutcome::died && job_.suspect_count > 1) {
      evidence.push_back(fmt::format("Failed: {}.", suspects()));
    }
    if (job_.outcome == JobOutcome::absent && job_.missing.names.size() == 1 &&
        contains(job_.missing.names.front(), " ")) {
      evidence.emplace_back("Numbers count from 0. With --nodes LIST, `fleet` gives the name.");
    }
    for (const std::string& difference : first_.differences) {
      evidence.push_back(difference);
    }
    if (!job_.suspects.empty() && first_.differences.empty() && job_.reports > 1) {
      evidence.push_back(
          fmt::format("The recorded setup of {} is the same as that of the rest.", first_.node));
    }
    if (!job_.off_clock.empty()) {
      evidence.push_back(
          fmt::format("By its clock, {} did not run when the others did. The clock may be wrong, or the "
                      "report left from another run.",
                      listing(job_.off_clock)));
    }
    if (!job_.suspects.empty()) {
      evidence.push_back("Report: " + first_.report);
    }
  }

  const Job& job_;
  Suspect first_;
};

}  // namespace

Finding missing_report_finding(const MissingReports& missing) {
  return make_finding(Code::report_missing, "reports", names_of_missing(missing) + " gave no report");
}

Findings job_findings(const Fleet& fleet) {
  Findings findings;
  for (const Job& job : fleet.jobs) {
    for (Finding& finding : JobVerdict(job).findings()) {
      if (fleet.jobs.size() > 1) {
        finding.evidence.insert(
            finding.evidence.begin(),
            fmt::format("This is about {}, with {}.{}", job.name.value_or("a job without a name"),
                        counted(job.reports, "report"),
                        job.missing.count != 0 ? " Another job may have replaced its other reports." : ""));
      }
      findings.push_back(std::move(finding));
    }
  }
  return findings;
}

Strings job_sentences(const Fleet& fleet) {
  constexpr std::size_t most_jobs = 3;
  Strings sentences;
  if (fleet.jobs.size() > 1) {
    sentences.push_back(fmt::format("These reports are of {} jobs or runs{}.", fleet.jobs.size(),
                                    fleet.jobs.size() > most_jobs ? "; the findings cover them all" : ""));
  }
  for (const Job& job : std::span(fleet.jobs).first(std::min(fleet.jobs.size(), most_jobs))) {
    Job named = job;
    if (fleet.jobs.size() > 1 && !job.name) {
      named.name = fmt::format("the one with {}", counted(job.reports, "report"));
    }
    append(sentences, JobVerdict(named).sentences());
  }
  return sentences;
}

}  // namespace gpuprobe::diagnose

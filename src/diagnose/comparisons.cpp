#include "gpuprobe/diagnose/rules.hpp"

namespace gpuprobe {
namespace {

std::string change_text(const FactChange& change) {
  return fmt::format("{}: {} before, {} now.", change.name, change.before.value_or("none"),
                     change.after.value_or("none"));
}

}  // namespace

Findings diff_findings(const Report& report) {
  Findings findings;
  if (!report.diff) {
    return findings;
  }
  const Diff& diff = *report.diff;
  const auto add = [&](const std::string& subject, std::string summary, Strings evidence) {
    for (const FactChange& change : diff.setup) {
      evidence.push_back(change_text(change));
    }
    findings.push_back(make_finding("regression", subject, std::move(summary), std::move(evidence)));
    findings.back().severity = diff.threshold_percent ? Severity::error : Severity::info;
  };
  std::map<std::string, Strings> slower;
  for (const auto& [subject, phase, time] : diff.times) {
    if (time.change == Change::slower &&
        time.after > time.before * (1 + diff.threshold_percent.value_or(0) / 100)) {
      slower[subject].push_back(fmt::format("{} went from {} to {}; noise explains up to {}.", phase,
                                            format_duration(time.before), format_duration(time.after),
                                            format_duration(time.noise)));
    }
  }
  for (const auto& [subject, evidence] : slower) {
    add(subject, fmt::format("{} got slower in {}", subject, counted(evidence.size(), "phase")), evidence);
  }
  for (const auto* changes : {&diff.files, &diff.findings}) {
    for (const FactChange& change : *changes) {
      if (change.worse) {
        add(change.name, change.name + (change.before ? " got worse" : " is new"), {change_text(change)});
      }
    }
  }
  return findings;
}

std::string diff_summary(const Diff& diff) {
  Strings sentences;
  for (const Change direction : {Change::slower, Change::faster}) {
    const TimeChange* largest = nullptr;
    const auto size = [](const TimeChange& change) {
      return std::chrono::abs(change.time.after - change.time.before);
    };
    for (const TimeChange& change : diff.times) {
      largest = change.time.change == direction && (largest == nullptr || size(change) > size(*largest))
                    ? &change
                    : largest;
    }
    if (largest != nullptr) {
      sentences.push_back(fmt::format("{}: {} went from {} to {}.",
                                      direction == Change::slower ? "Slower" : "Faster",
                                      phase_label(largest->phase), format_duration(largest->time.before),
                                      format_duration(largest->time.after)));
    }
  }
  if (sentences.empty() && !diff.times.empty()) {
    sentences.emplace_back("No time changed by more than noise could explain.");
  }
  if (!diff.files.empty() || diff.times.empty()) {
    sentences.push_back(diff.files.empty() ? "No file changed."
                                           : fmt::format("There {} among the files.",
                                                         (diff.files.size() == 1 ? "is " : "are ") +
                                                             counted(diff.files.size(), "change")));
  }
  Strings names;
  for (const FactChange& change : diff.setup) {
    names.push_back(change.name);
  }
  sentences.push_back(names.empty() ? "The setup is the same."
                                    : fmt::format("The setup differs in {}.", listing(names, 4)));
  return join(sentences, " ");
}

Findings fleet_findings(const Report& report) {
  Findings findings;
  if (!report.fleet) {
    return findings;
  }
  for (const FleetGroup& group : report.fleet->groups) {
    for (const Outlier& outlier : group.outliers) {
      findings.push_back(make_finding(
          "fleet-outlier", outlier.node,
          fmt::format("{} takes {} for {}, where a typical {} takes {}", outlier.node,
                      format_duration(outlier.time), phase_label(outlier.phase), group.model,
                      format_duration(outlier.typical)),
          outlier.differences.empty() ? Strings{"Its recorded setup is the same as that of the rest."}
                                      : outlier.differences));
      findings.back().evidence.push_back("Report: " + outlier.report);
    }
  }
  return findings;
}

std::string fleet_summary(const Report& report, const Fleet& fleet) {
  Strings slow;
  for (const FleetGroup& group : fleet.groups) {
    for (const Outlier& outlier : group.outliers) {
      slow.push_back(outlier.node);
    }
  }
  std::string text =
      fmt::format("Read {}{}.", counted(fleet.reports, "report"),
                  report.unreadable.empty() ? "" : fmt::format(" and skipped {}", report.unreadable.size()));
  if (fleet.reports != 0) {
    text += slow.empty() ? " No node stands out as slow."
                         : fmt::format(" Much slower than the rest: {}.", listing(slow, 5));
  }
  if (const FindingCount* error = first_where(
          fleet.findings, [](const FindingCount& count) { return count.severity == Severity::error; })) {
    text += fmt::format(" The most common error is {}, on {}.", error->code, counted(error->nodes, "node"));
  }
  return text;
}

}  // namespace gpuprobe

#include "gpuprobe/diagnose/diff_rules.hpp"

namespace gpuprobe::diagnose {
namespace {

std::string change_text(const FactChange& change) {
  return fmt::format("{}: {} before, {} now.", change.name, change.before.value_or("none"),
                     change.after.value_or("none"));
}

}  // namespace

Findings diff_findings(const Report& report) {
  Findings findings;
  const Diff& diff = report.diff.value();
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
      slower[subject].push_back(fmt::format("{} went from {} to {}; noise explains up to {}.", phase.str(),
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

std::string diff_summary(const Report& report) {
  const Diff& diff = report.diff.value();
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

}  // namespace gpuprobe::diagnose

#include "gpuprobe/compare/diff.hpp"

#include <set>

#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/report/phases.hpp"
#include "gpuprobe/report/statistics.hpp"
#include "gpuprobe/report/timings.hpp"
#include "gpuprobe/util/error.hpp"

namespace gpuprobe::compare {
namespace {

/// Runs that are minutes or days apart differ by more than their own spread shows, and short phases most.
Comparison compare_timings(const Timing& before, const Timing& after) {
  const Millis typical = median(before.samples);
  if (typical >= Millis(20) || before.phase == Phase::large_copy) {
    return compare_samples(before.samples, after.samples, 0.2);
  }
  Comparison comparison = compare_samples(before.samples, after.samples, 1);
  // A step that happens once and takes under a millisecond is decided by page faults and the scheduler.
  const bool steady = before.phase == Phase::steady_launch || before.phase == Phase::small_copy;
  comparison.noise += steady ? Millis{} : Millis(2);
  if (std::chrono::abs(comparison.after - comparison.before) <= comparison.noise) {
    comparison.change = Change::inconclusive;
  }
  return comparison;
}

/// `rank` orders values from good to bad.
struct Ranked {
  std::string text;
  double rank = 0;
};
using RankedFacts = std::map<std::string, Ranked>;

std::vector<FactChange> changes_between(const RankedFacts& before, const RankedFacts& after) {
  std::set<std::string> names;
  for (const auto* facts : {&before, &after}) {
    for (const auto& fact : *facts) {
      names.insert(fact.first);
    }
  }
  std::vector<FactChange> changes;
  for (const auto& name : names) {
    const auto value_in = [&](const RankedFacts& facts) {
      return facts.contains(name) ? std::optional(facts.at(name).text) : std::nullopt;
    };
    const auto rank_in = [&](const RankedFacts& facts) {
      return facts.contains(name) ? facts.at(name).rank : 0;
    };
    if (value_in(before) != value_in(after)) {
      changes.push_back(
          {name, value_in(before), value_in(after), rank_in(after) > tolerated_ptx_growth * rank_in(before)});
    }
  }
  return changes;
}

RankedFacts setup_facts(const Report& report) {
  RankedFacts facts;
  for (const auto& [name, value] : setup_of(report)) {
    facts[name] = {value};
  }
  return facts;
}

RankedFacts file_facts(const Report& report) {
  RankedFacts facts;
  for (const File& file : report.files) {
    const std::string name = lasting_name(report, file.path);
    const std::string built = file.toolkits.empty() ? "" : ", CUDA " + join(as_texts(file.toolkits), " ");
    if (file.targets.empty()) {
      facts[name] = {join(as_texts(file.cubin_archs), " ") + built};
    }
    for (const Target& target : file.targets) {
      const std::string size = target.jit ? " of " + format_decimal_bytes(target.jit_ptx_bytes) : "";
      const double rank =
          target.verdict == Verdict::unsupported ? 1e30 : static_cast<double>(target.jit_ptx_bytes);
      facts[fmt::format("{} on {}", name, target.arch.str())] = {
          fmt::format("{}{}{}", name_of(target.verdict), size, built), is_loaded_as_it_is(file) ? rank : 0};
    }
  }
  return facts;
}

RankedFacts finding_facts(const Report& report) {
  RankedFacts facts;
  for (const Finding& finding : report.findings) {
    // A file's findings follow from its verdict, which counts by itself.
    const bool counts = finding.severity == Severity::error && !finding.arch && !finding.waived;
    facts[fmt::format("{} for {}", finding.code, lasting_name(report, finding.subject))] = {
        std::string(name_of(finding.severity)), counts ? 1.0 : 0.0};
  }
  return facts;
}

}  // namespace

Diff compare_reports(const Report& before, const Report& after) {
  if (before.command != after.command || before.command == Command::diff ||
      before.command == Command::fleet) {
    throw Error(
        "cannot compare a report of {} with one of {}; both must come from the same measuring command or "
        "from scan",
        before.command.str(), after.command.str());
  }
  Diff diff{.command = before.command,
            .setup = changes_between(setup_facts(before), setup_facts(after)),
            .files = changes_between(file_facts(before), file_facts(after)),
            .findings = changes_between(finding_facts(before), finding_facts(after))};
  const bool other_sizes = first_where(diff.setup, [](const FactChange& change) {
                             return change.name == "copy sizes";
                           }) != nullptr;
  const bool one_gpu_each = before.gpus.size() == 1 && after.gpus.size() == 1;
  const std::vector<Timing> earlier = other_sizes ? std::vector<Timing>() : timings_of(before);
  for (const Timing& now : timings_of(after)) {
    const Timing* then = first_where(earlier, [&](const Timing& one) {
      return one.phase == now.phase && (one.gpu == now.gpu || one_gpu_each);
    });
    if (then != nullptr && (median(then->samples) > Millis{} || median(now.samples) > Millis{})) {
      diff.times.push_back({subject_of(now), now.phase, compare_timings(*then, now)});
    }
  }
  return diff;
}

}  // namespace gpuprobe::compare

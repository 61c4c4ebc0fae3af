#include "gpuprobe/compare/diff.hpp"

#include <limits>
#include <set>

#include "gpuprobe/compare/causes.hpp"
#include "gpuprobe/report/file_identity.hpp"
#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/report/phases.hpp"
#include "gpuprobe/report/statistics.hpp"
#include "gpuprobe/report/thresholds.hpp"
#include "gpuprobe/report/timings.hpp"
#include "gpuprobe/util/error.hpp"

namespace gpuprobe::compare {
namespace {

/// Runs that are minutes or days apart differ by more than their own spread shows, and short phases most.
Comparison compare_timings(const Timing& before, const Timing& after) {
  const Millis typical = median(before.samples);
  if (typical >= Millis(20) || before.phase == Phase::large_copy) {
    return compare_samples(before.samples, after.samples, thresholds::drift_of_long_phases);
  }
  Comparison comparison = compare_samples(before.samples, after.samples, thresholds::drift_of_short_phases);
  // A step that happens once and takes under a millisecond is decided by page faults and the scheduler.
  const bool steady = before.phase == Phase::steady_launch || before.phase == Phase::small_copy;
  if (!steady) {
    comparison.noise += Millis(2);
  }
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

/// A run's settings count only if the `other` report has recorded its own.
RankedFacts setup_facts(const Report& report, const Report& other) {
  Facts setup = setup_of(report);
  if (report.run && report.run->settings && other.run && other.run->settings) {
    setup.insert(report.run->settings->begin(), report.run->settings->end());
  }
  RankedFacts facts;
  for (const auto& [name, value] : setup) {
    facts[name] = {value};
  }
  return facts;
}

/// What a diff calls the files and the other subjects of one report.
struct Names {
  std::map<const File*, std::string> files;
  std::map<std::string, std::string> subjects;
};

/// Gives out names, and never one twice.
class NameGiver {
 public:
  /// Adds the files and subjects of `report` that `names` lacks.
  void complete(Names& names, const Report& report) {
    std::map<std::string, int> uses;
    for (const File& file : report.files) {
      ++uses[lasting_name(report, file.path)];
    }
    for (const File& file : report.files) {
      if (!names.files.contains(&file)) {
        const std::string inner = lasting_name(report, file.path);
        names.files[&file] = unused(uses[inner] == 1 ? inner : file.path);
      }
      names.subjects.emplace(file.path, names.files[&file]);
    }
    for (const Finding& finding : report.findings) {
      if (!names.subjects.contains(finding.subject)) {
        names.subjects[finding.subject] = unused(lasting_name(report, finding.subject));
      }
    }
  }

 private:
  std::string unused(const std::string& name) {
    const int use = ++given_[name];
    return use == 1 ? name : fmt::format("{} ({})", name, use);
  }

  std::map<std::string, int> given_;
};

/// The names for the earlier and the later report. What both have goes by its later name.
std::pair<Names, Names> common_names(const Report& before, const Report& after) {
  NameGiver giver;
  Names later;
  giver.complete(later, after);
  Names earlier;
  const Matching matching = match_reports(before, after);
  for (const auto& [now, then] : matching.files) {
    earlier.files[then] = later.files.at(now);
  }
  for (const auto& [now, then] : matching.subjects) {
    earlier.subjects[then] = later.subjects.at(now);
  }
  giver.complete(earlier, before);
  return {earlier, later};
}

double rank_of(const File& file, const Target& target) {
  if (!is_loaded_as_it_is(file)) {
    return 0;
  }
  if (target.verdict == Verdict::unsupported) {
    return std::numeric_limits<double>::infinity();
  }
  return static_cast<double>(target.jit_ptx_bytes);
}

RankedFacts file_facts(const Report& report, const Names& names) {
  RankedFacts facts;
  for (const File& file : report.files) {
    const std::string& name = names.files.at(&file);
    const std::string built = file.toolkits.empty() ? "" : ", CUDA " + join(as_texts(file.toolkits), " ");
    if (file.targets.empty()) {
      facts[name] = {join(as_texts(file.cubin_archs), " ") + built};
    }
    for (const Target& target : file.targets) {
      const std::string size = target.jit ? " of " + format_decimal_bytes(target.jit_ptx_bytes) : "";
      facts[fmt::format("{} on {}", name, target.arch.str())] = {
          fmt::format("{}{}{}", name_of(target.verdict), size, built), rank_of(file, target)};
    }
  }
  return facts;
}

/// A start on a warm JIT cache does not show whether a file that it left uncompiled still needs JIT.
std::vector<FactChange> file_changes(const Report& before, const Names& earlier, const Report& after,
                                     const Names& later) {
  constexpr const char* unknown = "unknown: warm JIT cache";
  std::vector<FactChange> changes = changes_between(file_facts(before, earlier), file_facts(after, later));
  for (FactChange& change : changes) {
    if (!change.before && modules_cached_before(before) != 0) {
      change.before = unknown;
    }
    if (!change.after && modules_cached_before(after) != 0) {
      change.after = unknown;
    }
  }
  return changes;
}

RankedFacts finding_facts(const Report& report, const Names& names) {
  // In format 1.0 several files can have one masked path. Their findings come in the order of the files.
  std::map<std::string_view, Strings> names_by_path;
  for (const File& file : report.files) {
    names_by_path[file.path].push_back(names.files.at(&file));
  }
  std::map<std::tuple<std::string, std::string, std::optional<cuda::Arch>>, std::size_t> repeats;
  RankedFacts facts;
  for (const Finding& finding : report.findings) {
    const Strings& namesakes = names_by_path[finding.subject];
    const std::size_t repeat = repeats[{finding.code.str(), finding.subject, finding.arch}]++;
    const std::string& name =
        repeat < namesakes.size() ? namesakes[repeat] : names.subjects.at(finding.subject);
    // A file's findings follow from its verdict, which counts by itself.
    const bool counts = finding.severity == Severity::error && !finding.arch && !finding.waived;
    facts[fmt::format("{} for {}", finding.code.str(), name)] = {std::string(name_of(finding.severity)),
                                                                 counts ? 1.0 : 0.0};
  }
  return facts;
}

/// The smallest and the largest size of each GPU's copies, which are the ones that are compared.
std::set<std::pair<std::uint64_t, std::uint64_t>> copy_sizes(const Report& report) {
  std::set<std::pair<std::uint64_t, std::uint64_t>> sizes;
  if (!report.copy) {
    return sizes;
  }
  for (const Transfers& transfers : report.copy->gpus) {
    if (const Curve* pinned = find_curve(transfers.curves, Method::pinned, Direction::to_device)) {
      sizes.emplace(pinned->points.front().size_bytes, pinned->points.back().size_bytes);
    }
  }
  return sizes;
}

std::vector<TimeChange> time_changes(const Report& before, const Report& after) {
  if (copy_sizes(before) != copy_sizes(after)) {
    return {};
  }
  std::vector<TimeChange> changes;
  const bool one_gpu_each = before.gpus.size() == 1 && after.gpus.size() == 1;
  const std::vector<Timing> earlier = timings_of(before);
  for (const Timing& now : timings_of(after)) {
    const Timing* then = first_where(earlier, [&](const Timing& one) {
      return one.phase == now.phase && (one.gpu == now.gpu || one_gpu_each);
    });
    if (then != nullptr && (median(then->samples) > Millis{} || median(now.samples) > Millis{})) {
      const bool single_sample = then->samples.size() < 2 || now.samples.size() < 2;
      changes.push_back({subject_of(now), now.phase, compare_timings(*then, now), single_sample});
    }
  }
  return changes;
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
  const auto [earlier, later] = common_names(before, after);
  return {.command = before.command,
          .times = time_changes(before, after),
          .causes = cause_changes(before, after),
          .processes = process_changes(before, after),
          .setup = changes_between(setup_facts(before, after), setup_facts(after, before)),
          .files = file_changes(before, earlier, after, later),
          .findings = changes_between(finding_facts(before, earlier), finding_facts(after, later))};
}

}  // namespace gpuprobe::compare

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gpuprobe/cuda/arch.hpp"
#include "gpuprobe/report/fields.hpp"
#include "gpuprobe/report/phases.hpp"
#include "gpuprobe/util/text.hpp"
#include "gpuprobe/util/units.hpp"

namespace gpuprobe::report {

/// codes.hpp lists them, so that a new one does not rebuild all that handles reports.
enum class Code : std::uint16_t;
const std::vector<std::string_view>& names_of(Code tag);
using CodeName = Extensible<Code>;

enum class Severity { info, warning, error };
constexpr auto names_of(Severity /*tag*/) { return std::array{"info", "warning", "error"}; }

enum class Waiver { ignore, baseline };

constexpr auto names_of(Waiver /*tag*/) { return std::array{"ignore", "baseline"}; }

/// What findings about several files say together, when they have one cause.
struct FindingGroup {
  int number = 0;
  std::string summary;
  Strings evidence;
  Strings commands;

  static void fields(auto& self, auto&& visit) {
    visit("number", self.number, "The same for all its findings.");
    visit("summary", self.summary, "One sentence.");
    visit("evidence", self.evidence, "What holds for them all.");
    visit("commands", self.commands, "Shell lines for them all.");
  }
};

struct Finding {
  CodeName code;
  Severity severity = Severity::info;
  std::string subject;
  std::string summary;
  Strings evidence;
  std::string remedy;
  Strings commands;
  std::optional<cuda::Arch> arch;
  std::optional<Waiver> waived;
  std::optional<Millis> time;
  std::optional<FindingGroup> group;

  static void fields(auto& self, auto&& visit) {
    visit("code", self.code, "Stable code; see `gpuprobe explain`.", vocabulary);
    visit("severity", self.severity, "How much it matters.");
    visit("subject", self.subject, "The file, GPU, variable or process that it is about.");
    visit("summary", self.summary, "One sentence.");
    visit("evidence", self.evidence, "What was observed.");
    visit("remedy", self.remedy, "What to do.");
    visit("commands", self.commands, "Shell lines that go with the remedy.");
    visit("arch", self.arch, "The architecture, for a finding about a file.");
    visit("waived", self.waived, "Why the gate leaves it out, if it does.");
    visit("time_ms", self.time, "What it costs the start, where that is known.");
    visit("group", self.group, "The findings that share its cause, if there are others.", added);
  }
};

enum class FailOn { error, warning, never };
constexpr auto names_of(FailOn /*tag*/) { return std::array{"error", "warning", "never"}; }

struct Budget {
  PhaseName phase;
  Millis limit{};

  static void fields(auto& self, auto&& visit) {
    visit("phase", self.phase, "The phase.");
    visit("limit_ms", self.limit, "The most that it may take.");
  }
};

struct PathWaiver {
  CodeName code;
  std::string glob;

  static void fields(auto& self, auto&& visit) {
    visit("code", self.code, "The finding's code.", vocabulary);
    visit("glob", self.glob, "The files for which it is waived.");
  }
};

struct Gate {
  FailOn fail_on = FailOn::error;
  std::vector<CodeName> ignored;
  std::vector<Budget> budgets;
  int exit_status = 0;
  std::vector<PathWaiver> ignored_paths;

  static void fields(auto& self, auto&& visit) {
    visit("fail_on", self.fail_on, "The lowest severity that fails the gate.");
    visit("ignored", self.ignored, "Codes that never fail it.", vocabulary);
    visit("budgets", self.budgets, "Limits on phases.");
    visit("exit_status", self.exit_status, "The status that gpuprobe ended with.");
    visit("ignored_paths", self.ignored_paths, "Codes that do not fail it for some files.", added);
  }
};

}  // namespace gpuprobe::report

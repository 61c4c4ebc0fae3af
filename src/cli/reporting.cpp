#include "gpuprobe/cli/reporting.hpp"

#include <fmt/chrono.h>

#include "gpuprobe/cli/options.hpp"
#include "gpuprobe/cli/version.hpp"
#include "gpuprobe/diagnose/catalogue.hpp"
#include "gpuprobe/diagnose/diagnose.hpp"
#include "gpuprobe/host/host.hpp"
#include "gpuprobe/report/phases.hpp"
#include "gpuprobe/util/escape.hpp"

namespace gpuprobe {
namespace {

Strings phases_timed_by(const std::string& command) {
  Strings names;
  for (const PhaseInfo& known : all_phases()) {
    if (contains(known.commands, command)) {
      names.emplace_back(known.name);
    }
  }
  return names;
}

std::pair<std::string, std::string> split_assignment(const std::string& text, const char* option,
                                                     const char* form) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0) {
    throw Error("{} takes {}, not '{}'", option, form, text);
  }
  return {text.substr(0, equals), text.substr(equals + 1)};
}

Budget parse_budget(const std::string& text, const std::string& command) {
  const auto [typed, limit] = split_assignment(text, "--budget", "PHASE=DURATION");
  const std::string name = replace_all(lower(trim(typed)), "-", "_");
  const Strings known = phases_timed_by(command);
  if (std::find(known.begin(), known.end(), name) == known.end()) {
    throw Error("--budget: {} has no phase '{}'; {}`gpuprobe explain phases` lists them", command, typed,
                did_you_mean(name, known));
  }
  return {name, duration_option("--budget", limit)};
}

}  // namespace

Reporting::Reporting(CLI::App& app) : command_(app.get_name()), outputs_(app) {
  app.add_flag("--no-redact", unredacted_,
               "Keep user and host names, UUIDs, all variables and secret-looking arguments")
      ->group("Output");
  add_repeatable(app, "--label", labels_, "KEY=VALUE",
                 "Tag the report, unredacted; node=NAME names it in fleet")
      ->group("Output");
  app.add_option("--fail-on", fail_on_, "The lowest severity that gives exit status 1 (default error)")
      ->type_name("LEVEL")
      ->check(CLI::IsMember({"error", "warning", "never"}))
      ->group("Gate");
  add_repeatable(app, "--ignore", ignored_, "CODE", "A finding that does not fail the gate")
      ->delimiter(',')
      ->group("Gate");
  if (!phases_timed_by(command_).empty()) {
    add_repeatable(app, "--budget", budgets_, "PHASE=DURATION",
                   "Fail if a phase takes longer; see `gpuprobe explain phases`")
        ->delimiter(',')
        ->group("Gate");
  }
}

Report Reporting::begin(const Strings& command_line, const Strings& inputs) {
  Report report{.command = command_,
                .tool_version = tool_version,
                .created = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))),
                .arguments = command_line};
  report.gate.fail_on =
      fail_on_ == "never" ? FailOn::never : (fail_on_ == "warning" ? FailOn::warning : FailOn::error);
  for (const auto& code : ignored_) {
    report.gate.ignored.emplace_back(finding_info(code).code);
  }
  for (const auto& budget : budgets_) {
    report.gate.budgets.push_back(parse_budget(budget, command_));
  }
  for (const auto& label : labels_) {
    const auto [key, value] = split_assignment(valid_utf8(label), "--label", "KEY=VALUE");
    report.labels[key] = value;
  }
  outputs_.check(inputs);
  stopwatch_ = {};
  return report;
}

int Reporting::finish(Report& report, const Report* baseline, int text_fd) const {
  report.duration = stopwatch_.elapsed();
  normalize_text(report);
  if (!unredacted_) {
    redact(report, current_identity());
  }
  diagnose(report, baseline);
  outputs_.write(report, text_fd);
  return report.gate.exit_status;
}

void Reporting::redact_input(Report& input) const {
  if (!unredacted_ && !input.redacted) {
    Identity identity = current_identity();
    identity.host = input.host ? input.host->name : identity.host;
    for (const auto& [name, list] :
         {std::pair{"USER", &identity.users}, std::pair{"HOME", &identity.homes}}) {
      if (const auto value = get_variable(input.environment, name)) {
        list->push_back(*value);
      }
    }
    redact(input, identity);
  }
}

}  // namespace gpuprobe

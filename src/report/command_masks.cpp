#include "gpuprobe/report/command_masks.hpp"

#include "gpuprobe/report/arguments.hpp"
#include "gpuprobe/report/fill_command.hpp"
#include "gpuprobe/report/harmless.hpp"
#include "gpuprobe/report/masks.hpp"
#include "gpuprobe/report/texts.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::report {
namespace {

/// From a text as other texts quote it to how it must read. One that begins with another comes first.
using Quotations = std::map<std::string, std::string, std::greater<>>;

void replace_quotations(Report& report, Quotations quotations) {
  std::erase_if(quotations, [](const auto& quotation) { return quotation.first == quotation.second; });
  if (quotations.empty()) {
    return;
  }
  const auto on_text = [&](std::string& text, Role role) {
    for (const auto& [quoted, masked] : quotations) {
      if (role != Role::published && contains(text, quoted)) {
        text = replace_all(text, quoted, masked);
      }
    }
  };
  visit_texts(report, {.on_text = on_text});
}

/// Adds the path and the folders above it. For a file in an image, that is its path inside.
void add_with_folders(std::string path, KnownPaths& paths) {
  if (const std::size_t inside = path.rfind('!'); inside != std::string::npos) {
    path = "/" + path.substr(std::min(path.find_first_not_of('/', inside + 1), path.size()));
  }
  for (std::size_t end = path.size(); end != 0 && end != std::string::npos; end = path.rfind('/', end - 1)) {
    paths.insert(path.substr(0, end));
    paths.insert(path.substr(0, end + 1));
  }
}

/// The files that a report describes exist too, which is all that is known of an earlier release's.
KnownPaths paths_known_to(const Report& report) {
  KnownPaths paths(report.existing_paths.begin(), report.existing_paths.end());
  for (const File& file : report.files) {
    if (report.run || file.layer) {
      add_with_folders(file.path, paths);
    }
  }
  if (report.run && !report.run->starts.empty()) {
    for (const TracedProcess& process : report.run->starts.front().processes) {
      paths.insert({process.program, base_name(process.program)});
    }
  }
  return paths;
}

/// The value of one of gpuprobe's options. The others take paths, which are masked as such, or words that
/// gpuprobe has checked.
std::string masked_own_value(std::string_view option, const std::string& value) {
  if (option == "--until-http") {
    return masked_url(value);
  }
  if (option == "--until") {
    const bool is_pattern = value != "first-kernel" && value != "first_kernel";
    return is_pattern ? masked_pattern(value) : value;
  }
  if (option == "--mark") {
    const std::size_t pattern = value.find('=') + 1;
    return value.substr(0, pattern) + masked_pattern(value.substr(pattern));
  }
  return value;
}

/// gpuprobe's options end at "--", or without that at the command's program.
void mask_run_arguments(Strings& arguments, const Strings& command, const KnownPaths& paths) {
  constexpr std::size_t first_option = 2;
  std::string option;
  for (std::size_t at = first_option; at < arguments.size(); ++at) {
    std::string& word = arguments[at];
    const bool is_value = includes(std::array{"--until", "--until-http", "--mark"}, option);
    if (!is_value && (word == "--" || (!command.empty() && word == command.front()))) {
      const auto program = arguments.begin() + static_cast<std::ptrdiff_t>(word == "--" ? at + 1 : at);
      const Strings masked = masked_command({program, arguments.end()}, paths);
      std::copy(masked.begin(), masked.end(), program);
      return;
    }
    const std::size_t equals = word.find('=');
    if (!is_value && word.starts_with("--") && equals != std::string::npos) {
      word = word.substr(0, equals + 1) + masked_own_value(word.substr(0, equals), word.substr(equals + 1));
    } else {
      word = masked_own_value(option, word);
    }
    option = is_value ? "" : word;
  }
}

/// Earlier releases named a lane after an argument, whatever that was.
void mask_lanes_named_after(const std::string& argument, const Run& run, Quotations& quotations) {
  const std::string name = base_name(argument);
  for (const Start& start : run.starts) {
    if (start.profile &&
        any_where(start.profile->lanes, [&](const Lane& lane) { return lane.name == name; })) {
      quotations[name] = mask_text(Mask::secret);
    }
  }
}

void mask_run(Report& report, const KnownPaths& paths, Quotations& quotations) {
  const Strings command = report.run ? report.run->command : Strings();
  mask_run_arguments(report.arguments, command, paths);
  if (!report.run) {
    return;
  }
  report.run->command = masked_command(command, paths);
  for (std::size_t at = 0; at < command.size(); ++at) {
    if (report.run->command[at] != command[at] && !paths.contains(base_name(command[at]))) {
      mask_lanes_named_after(command[at], *report.run, quotations);
    }
  }
}

void mask_build_steps(Report& report, const KnownPaths& paths, Quotations& quotations) {
  std::map<std::string, std::string> steps;
  for (File& file : report.files) {
    if (!file.layer || !file.layer->created_by) {
      continue;
    }
    std::string& step = *file.layer->created_by;
    if (!steps.contains(step)) {
      steps[step] = masked_build_step(step, paths);
      quotations[": " + step] = ": " + steps[step];
    }
    step = steps[step];
  }
}

/// "command: A here, B on most nodes."
std::string masked_difference(const std::string& sentence, const KnownPaths& paths) {
  constexpr std::string_view opening = "command: ";
  constexpr std::string_view middle = " here, ";
  constexpr std::string_view closing = " on most nodes.";
  const std::size_t own_end = sentence.find(middle);
  if (!sentence.starts_with(opening) || own_end == std::string::npos || !sentence.ends_with(closing)) {
    return sentence;
  }
  const std::string own = sentence.substr(opening.size(), own_end - opening.size());
  const std::string usual = replace_all(sentence.substr(own_end + middle.size()), closing, "");
  return fmt::format("{}{}{}{}{}", opening, masked_command_line(own, paths), middle,
                     masked_command_line(usual, paths), closing);
}

void note_compared_commands(const Report& report, const KnownPaths& paths, Quotations& quotations) {
  for (const FactChange& change : report.diff ? report.diff->setup : std::vector<FactChange>()) {
    for (const auto& line : {change.before, change.after}) {
      if (change.name == "command" && line) {
        quotations[*line] = masked_command_line(*line, paths);
      }
    }
  }
  for (const FleetGroup& group : report.fleet ? report.fleet->groups : std::vector<FleetGroup>()) {
    for (const Outlier& outlier : group.outliers) {
      for (const std::string& sentence : outlier.differences) {
        quotations[sentence] = masked_difference(sentence, paths);
      }
    }
  }
  for (const Job& job : report.fleet ? report.fleet->jobs : std::vector<Job>()) {
    for (const Suspect& suspect : job.suspects) {
      for (const std::string& sentence : suspect.differences) {
        quotations[sentence] = masked_difference(sentence, paths);
      }
    }
  }
}

/// A path that was masked where it stood must not show in the list.
void forget_masked_paths(Report& report) {
  if (report.run) {
    const Strings kept = possible_paths(report.run->command);
    std::erase_if(report.existing_paths, [&](const std::string& path) { return !includes(kept, path); });
  }
}

/// Keeps only the class of a Python exception. The rest may repeat an argument or a variable.
std::string masked_output(const std::string& line) {
  const std::string first = line.substr(0, line.find(": "));
  const bool is_exception =
      is_made_of_words(first) && (first.ends_with("Error") || first.ends_with("Exception"));
  if (line.empty() || (is_exception && first == line)) {
    return line;
  }
  return (is_exception ? first + ": " : "") + mask_text(Mask::secret);
}

/// The command is a recipe's last line, under a comment that ends in a colon. In a Dockerfile it is a
/// comment.
void replace_fill_line(Strings& lines, const std::string& fill) {
  if (lines.size() < 2 || !lines.end()[-2].starts_with("# ") || !lines.end()[-2].ends_with(':')) {
    return;
  }
  constexpr std::string_view comment = "#   ";
  constexpr std::string_view image = " IMAGE ";
  std::string& line = lines.back();
  std::size_t start = line.starts_with(comment) ? comment.size() : 0;
  if (lines.end()[-2].starts_with("# Mount") && contains(line, image)) {
    start = line.find(image) + image.size();
  }
  line = line.substr(0, start) + (start == 0 ? fill : printable(fill));
}

void mask_trials(StartTrials& trials, const Strings& command, const Profile& ready) {
  const std::string fill = fill_command(command, ready.ready_when, ready.ready_condition);
  const auto mask_trial = [&](StartTrial& trial) {
    trial.last_output = masked_output(trial.last_output);
    replace_fill_line(trial.commands, fill);
  };
  std::for_each(trials.trials.begin(), trials.trials.end(), mask_trial);
  if (trials.combined) {
    mask_trial(*trials.combined);
  }
  if (trials.best) {
    replace_fill_line(trials.best->shell.commands, fill);
    Strings& lines = trials.best->dockerfile.commands;
    replace_fill_line(lines, fill);
    if (const auto& volume = trials.best->volume; volume && !lines.empty()) {
      lines.back() =
          "#   " + printable(fill_command(command, ready.ready_when, ready.ready_condition, *volume));
    }
  }
}

/// Prose quotes a process's last error in these forms only.
void mask_last_errors(Report& report) {
  Quotations quotations;
  const auto mask = [&](LastError& error, Finding* copied_finding) {
    const LastError whole = std::exchange(error, harmless_part(error));
    quotations[quoted_error(whole)] = quoted_error(error);
    for (const std::string& line : whole.lines) {
      for (Finding& finding : report.findings) {
        std::erase(finding.evidence, quoted_line(line));
      }
      if (copied_finding != nullptr) {
        std::erase(copied_finding->evidence, quoted_line(line));
      }
    }
  };
  for (Start& start : report.run ? report.run->starts : std::span<Start>()) {
    if (start.failure && start.failure->error) {
      mask(*start.failure->error, nullptr);
    }
  }
  for (Job& job : report.fleet ? report.fleet->jobs : std::span<Job>()) {
    if (job.error) {
      mask(*job.error, job.cause ? &*job.cause : nullptr);
    }
  }
  replace_quotations(report, std::move(quotations));
}

void note_url(const std::string& value, Quotations& quotations) {
  if (contains(value, "://")) {
    quotations[value] = masked_url(value);
  }
}

void note_urls_in_variables(const Report& report, Quotations& quotations) {
  for (const auto& variable : report.environment) {
    note_url(variable.second, quotations);
  }
  if (report.run && report.run->settings) {
    for (const auto& variable : *report.run->settings) {
      note_url(variable.second, quotations);
    }
  }
  for (const FactChange& change : report.diff ? report.diff->setup : std::vector<FactChange>()) {
    if (change.name != "command") {
      note_url(change.before.value_or(""), quotations);
      note_url(change.after.value_or(""), quotations);
    }
  }
}

void mask_profile(Profile& profile, Quotations& quotations) {
  const std::string masked = masked_condition(profile.ready_when, profile.ready_condition);
  if (profile.ready_when == ReadyWhen::http) {
    quotations[profile.ready_condition] = masked;
  } else {
    quotations["'" + profile.ready_condition + "'"] = "'" + masked + "'";
  }
  profile.ready_condition = masked;
  for (const FrameworkCache& cache : profile.caches) {
    note_url(cache.directory.value_or(""), quotations);
  }
}

}  // namespace

void mask_commands(Report& report) {
  const KnownPaths paths = paths_known_to(report);
  Quotations quotations;
  if (report.command == Command::run) {
    mask_run(report, paths, quotations);
  }
  mask_build_steps(report, paths, quotations);
  note_compared_commands(report, paths, quotations);
  replace_quotations(report, std::move(quotations));
  forget_masked_paths(report);
}

void mask_for_export(Report& report) {
  mask_last_errors(report);
  mask_commands(report);
  Quotations quotations;
  note_urls_in_variables(report, quotations);
  if (report.run) {
    Profile ready;
    for (Start& start : report.run->starts) {
      if (start.profile) {
        mask_profile(*start.profile, quotations);
        ready = {.ready_when = start.profile->ready_when, .ready_condition = start.profile->ready_condition};
      }
    }
    if (report.run->what_if) {
      mask_trials(*report.run->what_if, report.run->command, ready);
    }
  }
  replace_quotations(report, std::move(quotations));
}

}  // namespace gpuprobe::report

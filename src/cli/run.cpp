#include <csignal>

#include "gpuprobe/cli/machine_facts.hpp"
#include "gpuprobe/cli/options.hpp"
#include "gpuprobe/cli/output_names.hpp"
#include "gpuprobe/cli/reporting.hpp"
#include "gpuprobe/cli/run_options.hpp"
#include "gpuprobe/container/launcher.hpp"
#include "gpuprobe/host/termination_log.hpp"
#include "gpuprobe/starts/starts.hpp"
#include "gpuprobe/util/atomic_write.hpp"
#include "gpuprobe/util/process.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::cli {
namespace {

/// The summary, and what to do about each error.
Strings verdict_lines(const report::Report& report) {
  Strings lines{report.summary};
  for (const report::Finding& finding : report.findings) {
    if (finding.severity == report::Severity::error) {
      lines.push_back(fmt::format("error[{}] {}. {} {}", finding.code.str(), finding.summary, finding.remedy,
                                  join(finding.commands, "; ")));
    }
  }
  return lines;
}

class RunCommand : public Subcommand {
 public:
  explicit RunCommand(CLI::App& app) : app_(app), until_(app), reporting_(app) {
    constexpr int highest_pid = 1 << 22;
    describe_command(
        app, "Run a program unchanged, and explain why its start is slow, hangs or fails",
        {"run -- python app.py", "run --until 'Listening on' --html start.html -- python serve.py",
         "run --until-port 8000 --until 10m -- ./server", "run --cold --repeat 2 -- ./app",
         "run --what-if --until-port 8000 -- python serve.py", "run -- torchrun --nproc-per-node 4 train.py",
         "run --until-port 8000 -- docker run --rm --gpus all -p 8000:8000 IMAGE",
         "run --keep-running --until-port 8000 --json start.json -- python serve.py", "run --pid 1234"});
    app.positionals_at_end();
    auto* command =
        app.add_option("COMMAND", command_, "The program and its arguments, after --")->type_name("");
    auto* cold = app.add_flag("--cold", cold_,
                              "Give it empty private caches: the driver's, Inductor's, Triton's and others");
    auto* repeat = add_count(app, "--repeat", repeat_, 1000,
                             "Start it this often, to compare the first start with later ones");
    auto* pid = add_count(app, "--pid", pid_, highest_pid,
                          "Watch a running process for --until DURATION (default 5s); it is never stopped")
                    ->type_name("PID")
                    ->excludes(command, cold, repeat);
    auto* unsampled =
        app.add_flag("--no-sampling", unsampled_, "Read no stacks, and so name no function, import or wait");
    auto* what_if =
        app.add_flag("--what-if", what_if_,
                     "Start it several times to try remedies, and give the lines for those that work")
            ->excludes(cold, repeat, pid, unsampled);
    app.add_option("--time-limit", time_limit_,
                   "The most that all starts of --what-if may take (default: about five starts)")
        ->type_name("DURATION")
        ->needs(what_if);
    auto* keep =
        app.add_flag("--keep-running", keep_running_,
                     "Report at ready or at the time limit, leave it running, and exit with its status")
            ->excludes(repeat, pid, what_if);
    app.add_option(
           "--bake", bake_directory_,
           "Leave the caches that --what-if filled here, with a Dockerfile that adds them to the image")
        ->type_name("DIR")
        ->needs(what_if);
    auto* save =
        app.add_option("--record", record_path_,
                       "Save the first start's recording, with secrets masked but true paths and names")
            ->type_name("FILE")
            ->transform(output_name());
    app.add_option("--replay", replay_path_, "Explain a saved recording, and run nothing")
        ->type_name("FILE")
        ->excludes(command, cold, repeat, pid, save, what_if, keep);
  }

  int run(const Strings& command_line) override {
    take_command_as_typed(command_line);
    Strings inputs = command_;
    inputs.insert(inputs.end(), {replay_path_, record_path_});
    report::Report report = reporting_.begin(command_line, inputs);
    const record::RecordOptions options{
        .command = command_, .until = until_.until(), .marks = until_.marks(), .read_stacks = !unsampled_};
    check_options(options);
    const starts::Plan plan{.start = options,
                            .container = container::run_line_of(command_),
                            .record_path = record_path_,
                            .redact = reporting_.redacts(),
                            .write_early = early_writer()};
    if (keep_running_) {
      return keep_running(plan, report);
    }
    const starts::Outcome outcome = collect_starts(plan, report);
    publish(report);
    if (outcome.error) {
      throw Error("{}", *outcome.error);
    }
    // A shell stops a loop only if its child died of the interrupt.
    if (outcome.interruption != 0) {
      throw Interrupted(outcome.interruption);
    }
    if (!command_.empty() && report.run->starts.back().signal == SIGINT) {
      throw Interrupted(SIGINT);
    }
    return report.gate.exit_status;
  }

 private:
  void publish(report::Report& report) const {
    const auto redacted = reporting_.conclude(report);
    const report::Report& exported = redacted ? *redacted : report;
    // Kubernetes shows that log as the reason for the container's end, whenever that comes.
    const bool runs_on =
        any_where(report.run->starts, [](const report::Start& one) { return one.kept_running; });
    if (!command_.empty() && !runs_on) {
      host::write_termination_log(verdict_lines(exported));
    }
    reporting_.outputs().write(report, exported, command_.empty() ? STDOUT_FILENO : STDERR_FILENO);
  }

  /// The status is the command's, whatever the gate says.
  int keep_running(const starts::Plan& plan, report::Report& report) const {
    add_machine(report, probe::describe_machine());
    const ExitStatus status =
        starts::keep_running(cold_, plan, report, [this](report::Report& ready) { publish(ready); });
    // A service manager counts a death of these as a clean stop, and their status as a failure.
    if (includes(std::array{SIGINT, SIGTERM, SIGHUP}, status.signal)) {
      throw Interrupted(status.signal);
    }
    return status.as_shell_gives_it();
  }

  [[nodiscard]] std::function<void(report::Report)> early_writer() const {
    if (!reporting_.outputs().has_files()) {
      return nullptr;
    }
    return [this](report::Report report) {
      const auto redacted = reporting_.conclude(report);
      reporting_.outputs().write_files(redacted ? *redacted : report);
    };
  }

  /// CLI11 reads "[a,b]" as a list.
  void take_command_as_typed(const Strings& command_line) {
    const auto dashes = std::find(command_line.begin(), command_line.end(), "--");
    if (!command_.empty() && command_line.end() - dashes > 1 && dashes[1] == command_.front()) {
      command_.assign(dashes + 1, command_line.end());
    }
  }

  void check_options(const record::RecordOptions& options) const {
    if (command_.empty() && pid_ == 0 && replay_path_.empty()) {
      throw Error("run needs a command after --, or --pid. See `gpuprobe run --help`");
    }
    if (command_.empty() && (options.until.has_condition() || !options.marks.empty())) {
      throw Error("a ready condition and --mark need a command; with --pid, --until takes only a duration");
    }
    if (command_.size() == 1 && parse_integer<int>(command_.front()) && !find_program(command_.front())) {
      throw Error("there is no program called {0}; to watch that process, use `gpuprobe run --pid {0}`",
                  command_.front());
    }
    if (keep_running_ && options.until.when == report::ReadyWhen::end) {
      throw Error("--keep-running needs to know when to report; add --until, --until-port or --until-http");
    }
    if (what_if_ && options.until.when == report::ReadyWhen::time) {
      throw Error(
          "--what-if compares times to ready, and --until DURATION alone makes them all equal; add a ready "
          "condition, or leave it out");
    }
    if (!record_path_.empty()) {
      check_record_path();
    }
  }

  void check_record_path() const {
    if (record_path_ == "-") {
      throw Error("--record cannot write to standard output; give it the name of a file");
    }
    check_writable(record_path_);
    const auto recording = file_key(record_path_);
    for (const render::OutputFormat& format : render::output_formats()) {
      for (const auto& path : app_.get_option(fmt::format("--{}", format.name))->results()) {
        if (recording && !recording->character_device && recording == file_key(path)) {
          throw Error("--record and --{} cannot both go to {}; choose another name for one", format.name,
                      path);
        }
      }
    }
  }

  starts::Outcome collect_starts(const starts::Plan& plan, report::Report& report) {
    if (!replay_path_.empty()) {
      starts::replay(replay_path_, plan, report);
      return {};
    }
    trials::WhatIfRequest request;
    if (app_.count("--bake") != 0) {
      request.bake_directory = bake_directory_;
    }
    if (app_.count("--time-limit") != 0) {
      request.time_limit = duration_option("--time-limit", time_limit_);
    }
    if (request.time_limit && *request.time_limit <= Millis{}) {
      throw Error("--time-limit must be more than 0");
    }
    add_machine(report, probe::describe_machine());
    if (pid_ != 0) {
      return starts::watch(pid_, plan, report);
    }
    // A scheduler ends the rest of a failed job just as its outputs are about to be written.
    until_written_.emplace();
    return what_if_ ? starts::try_remedies(request, plan, report)
                    : starts::start_repeatedly(repeat_, cold_, plan, report);
  }

  const CLI::App& app_;
  UntilOptions until_;
  Reporting reporting_;
  Strings command_;
  bool cold_ = false;
  bool unsampled_ = false;
  bool what_if_ = false;
  bool keep_running_ = false;
  std::string time_limit_;
  std::string bake_directory_;
  int repeat_ = 1;
  int pid_ = 0;
  std::string record_path_;
  std::string replay_path_;
  std::optional<DeferInterrupts> until_written_;
};

}  // namespace

SubcommandPointer make_run(CLI::App& app) { return std::make_unique<RunCommand>(app); }

}  // namespace gpuprobe::cli

#include "gpuprobe/record/record.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpuprobe/cuda/caches.hpp"
#include "gpuprobe/record/ending_reader.hpp"
#include "gpuprobe/record/fabric.hpp"
#include "gpuprobe/record/perf_sampler.hpp"
#include "gpuprobe/record/sampler.hpp"
#include "gpuprobe/record/service.hpp"
#include "gpuprobe/record/shutdown.hpp"
#include "gpuprobe/record/stall_watch.hpp"
#include "gpuprobe/record/surroundings.hpp"
#include "gpuprobe/report/thresholds.hpp"
#include "gpuprobe/util/process.hpp"
#include "gpuprobe/util/ranges.hpp"
#include "gpuprobe/util/terminal.hpp"

namespace gpuprobe::record {
namespace {

using report::ReadyWhen;

/// One start of the command, from its exec until nothing of it needs watching.
class CommandRun {
 public:
  CommandRun(const RecordOptions& options, TempDir& scratch, SignalRelay& relay)
      : options_(options), until_(options.until), relay_(relay), threats_(options.save_early) {
    recording_.command = options.command;
    recording_.container = options.container;
    recording_.ready_when = until_.when;
    recording_.ready_condition = until_.condition;
    try {
      log_.emplace(scratch);
    } catch (const Error& error) {
      recording_.blind_spots.emplace_back(error.what());
    }
    std::vector<Pattern> patterns;
    for (const Mark& mark : options.marks) {
      patterns.emplace_back(mark.pattern);
    }
    if (until_.when == ReadyWhen::output) {
      patterns.emplace_back(until_.condition);
    }
    if (!patterns.empty() || options.unattended) {
      output_.emplace(std::move(patterns));
    }
    if (options.unattended && !options.unattended->shows_output) {
      output_->mute();
    }
  }

  Recording run() {
    const auto began = fs::file_time_type::clock::now();
    LimitWatcher limits(recording_);
    start();
    Sampler sampler(recording_, limits,
                    {.root = process_->pid(),
                     .origin = origin_,
                     .log = log_ ? &*log_ : nullptr,
                     .read_stacks = options_.read_stacks,
                     .helper_pid = witness_});
    follow(sampler);
    const Millis wall = now();
    sampler.finish(wall);
    note_ending(wall);
    note_network();
    if (!keeps_running_ && (until_.when != ReadyWhen::end || options_.unattended)) {
      end_all_processes();
    }
    if (keeps_running_ && !status_) {
      recording_.kept_running = true;
      service_.emplace(*process_, output_ ? &*output_ : nullptr, relay_);
    } else {
      finish_output();
    }
    if (log_ && !living_processes().empty()) {
      log_->retire();
    }
    record_surroundings({.began = began, .cold = options_.cold}, recording_);
    return std::move(recording_);
  }

  ExitStatus run_and_keep_running(const std::function<void(Recording)>& report) {
    keeps_running_ = true;
    Recording recording = run();
    threats_.finish();
    report(std::move(recording));
    if (service_) {
      status_ = service_->wait();
      finish_output();
    }
    return status_.value();
  }

 private:
  [[nodiscard]] Millis now() const { return Clock::now() - origin_; }

  void start() {
    EnvironmentChanges environment = options_.cold;

    // Orphans then stay descendants, which the kernel lets gpuprobe look into and --until can find.
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    earlier_processes_ = descendants_of(::getpid());
    if (options_.read_stacks) {
      wake_perf_events();
    }
    origin_ = Clock::now() - std::chrono::duration_cast<Clock::duration>(
                                 options_.container ? options_.container->program_start() : Millis{});
    if (log_) {
      environment.merge(log_->environment());
      log_->start_clock(origin_);
    }
    if (output_) {
      environment.merge(output_->environment());
    }
    // It is the tracer that makes Python write each line at once.
    if (!log_ && environment.contains(inject::watched_variable)) {
      environment["PYTHONUNBUFFERED"] = "1";
    }
    const std::map<int, int> descriptors = output_ ? output_->descriptors() : std::map<int, int>();
    process_.emplace(Launch{.arguments = options_.command,
                            .environment = environment,
                            .descriptors = descriptors,
                            .helper = false});
    witness_ = relay_.start_witness();
    if (until_.asks_a_server()) {
      server_.emplace(until_, origin_);
    }
  }

  /// The command's processes that are still there.
  [[nodiscard]] std::vector<int> living_processes() const {
    std::vector<int> pids = descendants_of(::getpid());
    std::erase_if(pids, [&](int pid) { return pid == witness_ || includes(earlier_processes_, pid); });
    return pids;
  }

  void reap_children() {
    status_ = process_->wait_for({});
    siginfo_t ended{};
    while (::waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid != 0 &&
           (status_ || ended.si_pid != process_->pid())) {
      ::waitpid(std::exchange(ended.si_pid, 0), nullptr, 0);
    }
  }

  /// Waits a moment, or until something happens, and passes on output and signals.
  void attend() {
    constexpr int moment_ms = 10;
    std::vector<pollfd> watched = output_ ? output_->awaited() : std::vector<pollfd>();
    watched.push_back({relay_.descriptor(), POLLIN, 0});
    ::poll(watched.data(), watched.size(), moment_ms);
    relay_.deliver_to(status_ ? 0 : process_->pid());
    if (relay_.interrupted() && !stop_request_) {
      stop_request_ = {.signal = relay_.interruption(), .at = now()};
    }
    reap_children();
    if (output_) {
      output_->pump(now());
    }
  }

  [[nodiscard]] std::optional<Millis> condition_met(const LiveState& live) const {
    if (until_.when == ReadyWhen::output) {
      return output_->first_match(options_.marks.size());
    }
    if (server_) {
      return server_->ready();
    }
    const bool never_waits =
        live.first_launch && now() > *live.first_launch + report::thresholds::wait_after_launch && !live.call;
    if (until_.when == ReadyWhen::first_kernel && log_ && (log_->kernel_finished() || never_waits)) {
      return now();
    }
    return std::nullopt;
  }

  /// A launcher may end well and leave its server running, unless its container ends with it.
  [[nodiscard]] bool is_over() const {
    if (options_.unattended && relay_.interrupted()) {
      return true;
    }
    return status_ && (!until_.has_condition() || options_.container || !status_->ok() ||
                       relay_.interrupted() || living_processes().empty());
  }

  void follow(Sampler& sampler) {
    Progress progress;
    while (!ready_ && !is_over() && !(until_.time && now() >= *until_.time)) {
      attend();
      const LiveState live = sampler.live_state();
      ready_ = condition_met(live);
      threats_.check(now(), live.memory_near_limit, relay_.interruption(), sampler);
      // A scheduler may end a job that hangs with SIGKILL alone. Near the memory limit, a copy could cause
      // that.
      if (!live.memory_near_limit && !relay_.interrupted() && stalls_.check(now(), sampler)) {
        threats_.save_now(sampler);
      }
      // Only a stall in the driver is shown. At other times the command may be prompting.
      if (live.call && now() > live.call->second + Seconds(1)) {
        progress.show(
            fmt::format("gpuprobe: {}, {:.0f} s since the start ", live.call->first, Seconds(now()).count()));
      } else {
        progress.clear();
      }
    }
  }

  void note_ending(Millis wall) {
    if (status_ && output_) {
      output_->drain(wall);
    }
    if (!ready_) {
      ready_ = condition_met({});
    }
    server_.reset();
    const bool never_ended = until_.when == ReadyWhen::end && !status_;
    recording_.ready = until_.has_condition() || never_ended ? ready_ : wall;
    if (options_.unattended) {
      recording_.last_output = output_->last_line();
    }
    recording_.interrupted = relay_.interrupted();
    recording_.stop_request = stop_request_;
    recording_.output_is_terminal = ::isatty(STDOUT_FILENO) == 1;
    for (std::size_t at = 0; at < options_.marks.size(); ++at) {
      recording_.marks.push_back({options_.marks[at].name, output_->first_match(at)});
    }
    if (!status_) {
      recording_.ending = report::Ending::until;
    } else if (status_->signal != 0) {
      recording_.ending = report::Ending::killed;
      recording_.signal = status_->signal;
      recording_.exit_status = status_of_signal(status_->signal);
    } else {
      recording_.exit_status = status_->code;
    }
    name_unseen_command();
    note_exit_of_command(recording_);
    drop_needless_words(recording_);
  }

  void note_network() {
    drop_unused_network(recording_);
    stalls_.add_ras(recording_);
    const bool was_cut_short = !ready_ && !status_ && !relay_.interrupted();
    if (auto ras = was_cut_short ? ask_ras(recording_) : std::nullopt) {
      recording_.fabric.ras = std::move(ras);
      recording_.fabric.ras_at = recording_.wall;
    }
  }

  /// A command can end before the first sample, or be caught when /proc no longer has its program.
  void name_unseen_command() {
    if (recording_.processes.empty()) {
      recording_.processes.push_back({.pid = process_->pid(), .executions = {{}}});
    }
    Execution& first = recording_.processes.front().executions.front();
    if (!first.program.empty()) {
      return;
    }
    first.program = find_program(options_.command.front()).value_or(options_.command.front());
    first.forked = false;
    // The tracer knows what a link or a script led to.
    for (const TracedProgram& program : recording_.programs) {
      if (program.pid == process_->pid()) {
        first.program = program.path;
      }
    }
  }

  void end_all_processes() {
    std::vector<int> pids = living_processes();
    Shutdown shutdown(status_ ? 0 : process_->pid(), pids);
    for (; !pids.empty() && !shutdown.has_given_up(); pids = living_processes()) {
      shutdown.advance(pids);
      attend();
    }
    reap_children();
  }

  void finish_output() {
    if (!output_) {
      return;
    }
    output_->drain(now());
    if (!living_processes().empty()) {
      output_->hand_over();
    }
  }

  const RecordOptions& options_;
  const Until& until_;
  SignalRelay& relay_;
  ThreatWatch threats_;
  StallWatch stalls_;
  Recording recording_;
  std::optional<SharedLog> log_;
  std::optional<OutputWatch> output_;
  std::optional<util::Subprocess> process_;
  std::optional<ServerProbe> server_;
  bool keeps_running_ = false;
  std::optional<Service> service_;
  /// gpuprobe's descendants from before this start, such as the daemons of an earlier one.
  std::vector<int> earlier_processes_;
  int witness_ = 0;
  Clock::time_point origin_;
  std::optional<ExitStatus> status_;
  std::optional<Millis> ready_;
  std::optional<SentSignal> stop_request_;
};

void check_before_start(const Until& until) {
  require_own_proc();
  require_no_server(until);
}

}  // namespace

EnvironmentChanges cold_caches(TempDir& scratch, const Environment& environment) {
  EnvironmentChanges changes{{"CUDA_CACHE_PATH", scratch.make_subdirectory()}};
  for (const cuda::CacheInfo& cache : cuda::framework_caches()) {
    const std::string variable(cache.variable);
    if (!cache.off_by_default || environment.contains(variable)) {
      changes[variable] = scratch.make_subdirectory();
    }
  }
  return changes;
}

Recording record_command(const RecordOptions& options, TempDir& scratch, SignalRelay& relay) {
  check_before_start(options.until);
  return CommandRun(options, scratch, relay).run();
}

ExitStatus record_and_keep_running(const RecordOptions& options, TempDir& scratch, SignalRelay& relay,
                                   const std::function<void(Recording)>& report) {
  check_before_start(options.until);
  return CommandRun(options, scratch, relay).run_and_keep_running(report);
}

}  // namespace gpuprobe::record

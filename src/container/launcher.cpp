#include "gpuprobe/container/launcher.hpp"

#include <unistd.h>

#include <csignal>

#include "gpuprobe/container/lost_start.hpp"
#include "gpuprobe/container/program_copy.hpp"
#include "gpuprobe/util/ranges.hpp"
#include "gpuprobe/util/terminal.hpp"

namespace gpuprobe::container {
namespace {

using record::RecordOptions;
using record::SharedFolder;
using recording::Recording;
using report::ReadyWhen;

std::optional<int> awaited_port(const record::Until& until) {
  if (!until.asks_a_server()) {
    return std::nullopt;
  }
  return parse_integer<int>(until.when == ReadyWhen::port ? until.condition
                                                          : record::HttpUrl::parse(until.condition).port);
}

std::uint64_t machine_memory() {
  return static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES)) * static_cast<std::uint64_t>(::getpagesize());
}

/// The copy keeps the time limit itself, but may hang in a container that is short of memory.
bool is_overdue(const Container& container, const Request& request) {
  constexpr Millis time_to_answer = Seconds(120);
  if (!request.time_limit || request.keep_running) {
    return false;
  }
  const Millis beyond_limit = request.pull + container.age() - *request.time_limit;
  return beyond_limit > (container.exchange().has_surroundings() ? time_to_answer : Millis{});
}

}  // namespace

std::optional<RunLine> run_line_of(const Strings& command) {
  return read_run_line(command, current_environment(), [](const Strings& words) {
    record::SignalRelay relay;
    return help_of(words, relay);
  });
}

ContainerLauncher::ContainerLauncher(RunLine line, Strings command, std::optional<Millis> time_limit,
                                     TempDir& scratch, record::SignalRelay& relay)
    : line_(std::move(line)),
      command_(std::move(command)),
      scratch_(scratch),
      relay_(relay),
      image_(Engine(line_, relay).fetch_image(time_limit)),
      facts_(facts_of(line_, image_.settings)),
      program_(scratch.make_subdirectory()) {
  if (scratch.path().string().find_first_of(",:\"") != std::string::npos) {
    throw Error("cannot mount {} into a container; set TMPDIR to a path with no comma, colon or quote",
                scratch.path().string());
  }
  copy_own_program(program_);
  if (!line_.has_named_containers()) {
    environment_ = current_environment();
  }
  for (const std::string& assignment : image_.settings.variables) {
    add_assignment(environment_, assignment);
  }
  for (const auto& [name, value] : variables_on_line(line_.options, current_environment())) {
    environment_[name] = value;
    facts_.variables_on_line.push_back(name);
  }
}

ContainerLauncher::~ContainerLauncher() {
  if (latest_ && keeps_latest_) {
    latest_->keep();
    log_line(
        "The line has no --rm, so the stopped container is kept for its logs and files. It cannot be started "
        "again.");
  }
}

bool ContainerLauncher::is_passed_on(const Option& option, bool is_question) const {
  // The image is there already. --rm would take the record of an OOM kill with it, so gpuprobe removes the
  // container itself.
  static const Strings replaced = split("entrypoint pull rm rmi restart", " ");
  static const Strings only_for_starts =
      split("name replace cidfile pidfile conmon-pidfile publish publish-all interactive tty attach", " ");
  if (!line_.has_named_containers()) {
    return true;
  }
  // A pod that the line makes has a container of its own, which only --rm takes away.
  if (line_.options.value("pod").value_or("").starts_with("new:") &&
      (option.name == "rm" || option.name == "pod")) {
    return !is_question;
  }
  if (is_question) {
    std::error_code ignored;
    const bool reads_pipe = option.name == "env-file" && fs::is_fifo(option.value.value_or(""), ignored);
    return !includes(replaced, option.name) && !includes(only_for_starts, option.name) && !reads_pipe;
  }
  // The engine refuses to replace that file.
  return !includes(replaced, option.name) && (option.name != "cidfile" || starts_ == 0);
}

ContainerPlan ContainerLauncher::plan_for(Request request, const std::vector<SharedFolder>& folders) {
  const bool is_question = !request.question.empty();
  // These name libraries that were built for the image's glibc, and not for the one that gpuprobe brings.
  for (const char* name : {"LD_PRELOAD", "LD_AUDIT"}) {
    const std::string value = get_variable(environment_, name).value_or("");
    if (!value.empty() && line_.has_named_containers()) {
      request.withheld[name] = value;
    }
  }
  ContainerPlan plan{
      .options = line_.options.words([&](const Option& option) { return is_passed_on(option, is_question); }),
      .has_users_name = line_.options.has("name") && !is_question,
      .image = image_.reference,
      .program = program_,
      .exchange = scratch_.make_subdirectory(),
      .request = std::move(request)};
  if (line_.options.has("pull")) {
    plan.options.emplace_back("--pull=never");
  }
  for (const SharedFolder& folder : folders) {
    plan.folders.push_back({folder.source, path_of(folder)});
  }
  return plan;
}

Request ContainerLauncher::request_for(const RecordOptions& options) {
  const auto port = awaited_port(options.until);
  Request request{.command = facts_.entry_point,
                  .cold = options.cold,
                  .ready_when = options.until.when,
                  .ready_condition = options.until.condition,
                  .time_limit = options.until.time,
                  .published_port = port ? published_to(line_.options, *port) : std::nullopt,
                  .read_stacks = options.read_stacks,
                  .unattended = options.unattended.has_value(),
                  .shows_output = !options.unattended || options.unattended->shows_output,
                  .pull = starts_ == 0 && !options.unattended ? image_.pull : Millis{}};
  append(request.command, facts_.arguments);
  const auto own_words = static_cast<std::ptrdiff_t>(std::min(command_.size(), options.command.size()));
  request.command.insert(request.command.end(), options.command.begin() + own_words, options.command.end());
  for (const record::Mark& mark : options.marks) {
    request.mark_names.push_back(mark.name);
    request.mark_patterns.push_back(mark.pattern);
  }
  return request;
}

/// Gives the client's status if that has ended.
std::optional<ExitStatus> ContainerLauncher::await_answer(const RecordOptions& options,
                                                          const Request& request) {
  const Exchange& exchange = latest_->exchange();
  // A published URL is asked from here, where the user would ask it.
  std::optional<record::ServerProbe> server;
  if (request.published_port && request.ready_when == ReadyWhen::http) {
    server.emplace(options.until, Clock::now());
  }
  bool saves_early = options.save_early != nullptr;
  for (;;) {
    if (const auto client = latest_->attend(Millis(10))) {
      return client;
    }
    const bool stops_at_once = relay_.interrupted() && (request.unattended || !exchange.has_surroundings());
    if (stops_at_once || is_overdue(*latest_, request) || (request.keep_running && exchange.has_answer())) {
      return std::nullopt;
    }
    if (server && server->ready()) {
      server.reset();
      exchange.send_ready();
    }
    // Out here, only a signal is a sign that gpuprobe may be killed too.
    if (saves_early && relay_.interrupted() && exchange.has_recording()) {
      saves_early = false;
      if (auto early = exchange.recording(); early && early->resources.threat) {
        surroundings_ = exchange.surroundings();
        complete(*early, options);
        options.save_early(std::move(*early));
      }
    }
  }
}

void ContainerLauncher::blame_engine(std::optional<ExitStatus> client) const {
  const std::string hint = fmt::format(". If it does not find gpuprobe's files, {}", remote_engine_advice);
  throw Error("{} did not start the container ({}); its error is above{}", name_of(line_.kind),
              client ? client->describe() : "no answer", line_.has_named_containers() ? hint : "");
}

Recording ContainerLauncher::recording_without_answer(const RecordOptions& options, const Request& request,
                                                      Millis wall, std::optional<ExitStatus> client,
                                                      const std::optional<ContainerState>& state) const {
  const bool ran_out_of_memory = state && state->oom_killed;
  if (!surroundings_ && !ran_out_of_memory) {
    if (client && !relay_.interrupted()) {
      blame_engine(client);
    }
    return unborn_start(options.until, request.pull, wall, relay_.interruption());
  }
  // Any other end is gpuprobe's own failure, and says nothing about the command.
  const ExitStatus end =
      state ? ExitStatus{.code = state->exit_status} : client.value_or(ExitStatus{.signal = SIGKILL});
  if (end.code != status_of_signal(SIGKILL) && end.signal != SIGKILL) {
    throw Error("gpuprobe in the container ended with {}, and gave no recording", end.describe());
  }
  return killed_start(
      {.until = options.until,
       .container = {.pull = request.pull,
                     .creation = surroundings_ ? surroundings_->creation : wall - request.pull},
       .wall = wall,
       .state = state.value_or(ContainerState()),
       .machine_memory = machine_memory(),
       .early = latest_->exchange().recording()});
}

/// Adds what only this side knows.
void ContainerLauncher::complete(Recording& recording, const RecordOptions& options) const {
  const std::string engine(name_of(line_.kind));
  recording.command = options.command;
  if (!recording.container) {
    recording.container.emplace();
  }
  recording.container->engine = engine;
  recording.interrupted = recording.interrupted || relay_.interrupted();
  // Under Apptainer the limits are those of the job around it.
  if (const auto platform = value_named<report::Platform>(engine)) {
    recording.resources.platform = *platform;
  }
  if (!recording.machine && surroundings_) {
    recording.machine = surroundings_->machine;
  }
  if (recording.machine && recording.machine->host) {
    recording.machine->host->container = engine;
  }
}

Recording ContainerLauncher::follow(const RecordOptions& options, const Request& request,
                                    const std::vector<SharedFolder>& folders) {
  latest_.reset();
  if (request.published_port) {
    record::require_no_server(options.until);
  }
  latest_ = std::make_unique<Container>(line_, plan_for(request, folders), relay_);
  ++starts_;
  const Exchange& exchange = latest_->exchange();
  const std::optional<ExitStatus> client = await_answer(options, request);
  const Millis wall = request.pull + latest_->age();
  std::optional<ContainerState> state;
  if (!exchange.has_answer()) {
    state = latest_->end(relay_.interrupted() ? relay_.interruption() : SIGTERM);
  } else if (client && !request.keep_running) {
    latest_->note_end();
  }
  surroundings_ = exchange.surroundings();
  keeps_latest_ = surroundings_ && line_.keeps_container() && !request.unattended;

  const std::optional<Answer> answer = exchange.answer();
  if (answer && answer->error) {
    throw Error("in the container: {}", *answer->error);
  }
  std::optional<Recording> recording = answer ? exchange.recording() : std::nullopt;
  if (answer && recording && surroundings_) {
    recording->last_output = answer->last_output;
    surroundings_->cache = answer->cache;
  } else {
    recording = recording_without_answer(options, request, wall, client, state);
  }
  if (recording->interrupted && recording->stop_request) {
    relay_.note_interruption(recording->stop_request->signal);
  }
  complete(*recording, options);
  return std::move(*recording);
}

Recording ContainerLauncher::start(const RecordOptions& options, const std::vector<SharedFolder>& folders) {
  Recording recording = follow(options, request_for(options), folders);
  if (!keeps_latest_) {
    latest_.reset();
  }
  return recording;
}

ExitStatus ContainerLauncher::start_and_keep_running(const RecordOptions& options,
                                                     const std::vector<SharedFolder>& folders,
                                                     const std::function<void(Recording)>& report) {
  Request request = request_for(options);
  request.keep_running = true;
  report(follow(options, request, folders));
  const ExitStatus client = latest_->wait();
  // A client that does not pass signals on dies of them, and leaves its container running.
  const auto state = latest_->end(relay_.interrupted() ? relay_.interruption() : SIGTERM);
  return state ? ExitStatus{.code = state->exit_status} : client;
}

Strings ContainerLauncher::ask(const record::Question& question, const Strings& arguments) {
  Container container(line_, plan_for({.question = std::string(question.name), .arguments = arguments}, {}),
                      relay_);
  const ExitStatus client = container.wait();
  const std::optional<Answer> answer = container.exchange().answer();
  if (!answer && relay_.interrupted()) {
    throw Interrupted(relay_.interruption());
  }
  if (!answer) {
    blame_engine(client);
  }
  container.note_end();
  if (answer->error) {
    throw Error("in the container: {}", *answer->error);
  }
  return answer->words;
}

}  // namespace gpuprobe::container

#include "gpuprobe/starts/inside.hpp"

#include <unistd.h>

#include "gpuprobe/container/exchange.hpp"
#include "gpuprobe/probe/context_size.hpp"
#include "gpuprobe/probe/discovery.hpp"
#include "gpuprobe/probe/machine.hpp"
#include "gpuprobe/record/sockets.hpp"
#include "gpuprobe/report/json.hpp"
#include "gpuprobe/starts/machine.hpp"
#include "gpuprobe/starts/recording_masks.hpp"
#include "gpuprobe/util/ranges.hpp"
#include "gpuprobe/util/terminal.hpp"

namespace gpuprobe::starts {
namespace {

using container::Answer;
using container::Exchange;
using container::Request;

Strings answer_gpu_count(const Strings& /*arguments*/) {
  return {std::to_string(probe::local_gpus(Seconds(15)).visible_gpus.value_or(0))};
}

/// Takes a report with the GPUs and the variables, and gives it back with the sizes.
Strings answer_context_sizes(const Strings& arguments) {
  report::Report report = report::report_from_json(arguments.at(0));
  const auto sizes = probe::empty_context_sizes(report.gpus, report.environment);
  for (report::Gpu& gpu : report.gpus) {
    gpu.context_memory_bytes = sizes.contains(gpu.index) ? std::optional(sizes.at(gpu.index)) : std::nullopt;
  }
  return {report::report_to_json(report)};
}

constexpr record::Question gpu_count_question{"gpu-count", answer_gpu_count};
constexpr record::Question context_sizes_question{"context-sizes", answer_context_sizes};

Strings answer_question(const Request& request) {
  for (const record::Question& question : {gpu_count_question, context_sizes_question}) {
    if (question.name == request.question) {
      return question.answer(request.arguments);
    }
  }
  throw Error("there is no question called {}", request.question);
}

std::string only_word(const Strings& answer) { return answer.empty() ? "" : answer.front(); }

/// The image's TMPDIR may be one that its entry point has yet to make.
std::unique_ptr<TempDir> scratch_of_container() {
  const auto chosen = get_variable("TMPDIR");
  if (!chosen || ::access(chosen->c_str(), W_OK) == 0) {
    return std::make_unique<TempDir>();
  }
  ::unsetenv("TMPDIR");
  auto scratch = std::make_unique<TempDir>();
  ::setenv("TMPDIR", chosen->c_str(), 1);
  return scratch;
}

class StartInside {
 public:
  StartInside(const Request& request, const Exchange& exchange) : request_(request), exchange_(exchange) {}

  int run() {
    for (const auto& [name, value] : request_.withheld) {
      ::setenv(name.c_str(), value.c_str(), 1);
    }
    const auto scratch = scratch_of_container();
    record::SignalRelay relay;
    const probe::Machine machine = probe::describe_machine();
    report_.host = machine.host;
    report_.driver = machine.driver;
    report_.environment = machine.environment;
    // It is not process 1 now, and would warn that it cannot reap orphans.
    if (base_name(request_.command.front()).starts_with("tini")) {
      ::setenv("TINI_SUBREAPER", "1", 0);
    }
    const Millis creation = std::max(container::time_of_day() - request_.launched, Millis{});
    exchange_.send(container::Surroundings{.environment = machine.environment,
                                           .machine = {machine.host, machine.driver},
                                           .cache = machine.cache,
                                           .creation = creation});
    const record::RecordOptions options = record_options(creation);
    if (request_.keep_running) {
      const ExitStatus status = record::record_and_keep_running(
          options, *scratch, relay,
          [this](recording::Recording recording) { answer_or_log(std::move(recording)); });
      return status.as_shell_gives_it();
    }
    recording::Recording recording = record::record_command(options, *scratch, relay);
    const int status = recording.exit_status;
    answer(std::move(recording));
    return status;
  }

 private:
  record::RecordOptions record_options(Millis creation) {
    record::RecordOptions options{.command = request_.command,
                                  .cold = request_.cold,
                                  .until = {.when = request_.ready_when,
                                            .condition = request_.ready_condition,
                                            .time = request_.time_limit},
                                  .read_stacks = request_.read_stacks};
    options.container = {.pull = request_.pull, .creation = creation};
    for (std::size_t at = 0; at < request_.mark_names.size(); ++at) {
      options.marks.push_back({request_.mark_names[at], request_.mark_patterns.at(at)});
    }
    if (request_.unattended) {
      options.unattended = record::Unattended{.shows_output = request_.shows_output};
    }
    if (request_.published_port) {
      options.until.server_is_up = [this] { return published_server_is_up(request_.published_port.value()); };
    }
    options.save_early = [this](recording::Recording early) {
      note_machine(report_, early);
      note_existing_paths(early, paths_, "");
      exchange_.send(early);
    };
    return options;
  }

  /// The host's end accepts connections as soon as the container exists, so only this end says anything.
  bool published_server_is_up(int port) {
    std::vector<record::Socket> listeners = record::sockets_of(::getpid(), "tcp");
    std::erase_if(listeners,
                  [&](const record::Socket& one) { return !one.listening || one.local.port != port; });
    const bool is_reachable = any_where(listeners, [](const record::Socket& one) {
      return !one.local.address.starts_with("127.") && one.local.address != "::1";
    });
    if (is_reachable) {
      loopback_only_ = false;
    } else if (!listeners.empty() && !loopback_only_.exchange(true)) {
      log_line(fmt::format("port {} listens only on {} in the container, which a published port cannot reach",
                           port, listeners.front().local.address));
    }
    return request_.ready_when == report::ReadyWhen::http ? exchange_.is_ready() : is_reachable;
  }

  /// The JIT cache that the command would have had without a private one.
  [[nodiscard]] report::JitCache usual_cache(const recording::Recording& recording) const {
    EnvironmentChanges own = recording.driver_variables;
    std::erase_if(own, [&](const auto& variable) {
      return request_.cold.contains(variable.first) && request_.cold.at(variable.first) == variable.second;
    });
    return probe::describe_cache(changed(report_.environment, own));
  }

  void answer(recording::Recording recording) {
    if (loopback_only_ && !recording.ready && recording.container) {
      recording.container->loopback_port = request_.published_port;
    }
    note_machine(report_, recording);
    ask_nvml(recording);
    note_existing_paths(recording, paths_, "");
    for (const std::string& folder : request_.folders) {
      container::open_to_all_users(folder);
    }
    exchange_.send(recording);
    exchange_.send(Answer{.cache = usual_cache(recording), .last_output = recording.last_output});
  }

  void answer_or_log(recording::Recording recording) {
    try {
      answer(std::move(recording));
    } catch (const std::exception& error) {
      log_line(fmt::format("cannot report the start: {}", error.what()));
    }
  }

  const Request& request_;
  const Exchange& exchange_;
  /// Only what is known of the machine.
  report::Report report_;
  Strings paths_ = existing_paths_in(request_.command);
  std::atomic<bool> loopback_only_ = false;
};

}  // namespace

int act_inside_container(const fs::path& folder) {
  const Exchange exchange(folder);
  const Fd lock = exchange.lock_as_copy();
  const std::optional<Request> request = exchange.request();
  if (!request || (request->command.empty() && request->question.empty())) {
    throw Error("this container was made for one start under `gpuprobe run`, and cannot be started again");
  }
  try {
    if (request->question.empty()) {
      return StartInside(*request, exchange).run();
    }
    exchange.send(Answer{.words = answer_question(*request)});
    return 0;
  } catch (const std::exception& error) {
    exchange.send(Answer{.error = error.what()});
    return 1;
  }
}

int count_gpus(record::Launcher& launcher) {
  return parse_integer<int>(only_word(launcher.ask(gpu_count_question, {}))).value_or(0);
}

std::map<int, std::uint64_t> empty_context_sizes(record::Launcher& launcher, const report::Report& report) {
  const report::Report gpus{
      .command = report.command, .environment = report.environment, .gpus = report.gpus};
  const std::string answer = only_word(launcher.ask(context_sizes_question, {report::report_to_json(gpus)}));
  std::map<int, std::uint64_t> sizes;
  for (const report::Gpu& gpu : report::report_from_json(answer).gpus) {
    if (gpu.context_memory_bytes) {
      sizes[gpu.index] = *gpu.context_memory_bytes;
    }
  }
  return sizes;
}

}  // namespace gpuprobe::starts

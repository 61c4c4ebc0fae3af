#include "gpuprobe/container/engine.hpp"

#include <unistd.h>

#include "gpuprobe/report/codec.hpp"
#include "gpuprobe/util/ranges.hpp"
#include "gpuprobe/util/terminal.hpp"

namespace gpuprobe::container {
namespace {

struct Call {
  Strings command;
  /// Nothing for no limit.
  std::optional<Millis> time_limit;
  bool is_clean_up = false;
  /// Otherwise they go to gpuprobe's standard error.
  bool keeps_output = true;
  bool keeps_errors = true;
};

struct Reply {
  /// Nothing if the time limit came first.
  std::optional<ExitStatus> status;
  std::string output;
  std::string errors;

  [[nodiscard]] bool ok() const { return status && status->ok(); }
  [[nodiscard]] std::string complaint() const {
    const Strings lines = split(errors, "\n");
    return !lines.empty() ? lines.back() : status ? status->describe() : "it did not answer";
  }
};

Fd file_for_output() {
  Fd file = make_memory_file("engine-output");
  if (!file) {
    throw Error("cannot make a file in memory for the engine's output: {}", errno_text());
  }
  return file;
}

Reply make_call(const Call& call, record::SignalRelay& relay) {
  constexpr std::size_t most_output = 4 * MiB;
  const Fd input = open_for_reading("/dev/null");
  const Fd output = file_for_output();
  const Fd errors = file_for_output();
  // Only in the terminal's process group can sudo ask for a password. Outside it, Ctrl-C does not reach.
  const bool may_prompt = includes(std::array{"sudo", "doas"}, base_name(call.command.front()));
  Subprocess client({.arguments = call.command,
                     .descriptors = {{STDIN_FILENO, input.get()},
                                     {STDOUT_FILENO, call.keeps_output ? output.get() : STDERR_FILENO},
                                     {STDERR_FILENO, call.keeps_errors ? errors.get() : STDERR_FILENO}},
                     .helper = call.is_clean_up && !may_prompt});
  const Stopwatch spent;
  while (!client.wait_for({}) && spent.elapsed() < call.time_limit.value_or(Millis::max())) {
    attend_to_signals(relay, 0, Millis(100));
    if (relay.interrupted() && !call.is_clean_up) {
      throw Interrupted(relay.interruption());
    }
  }
  return {client.wait_for({}), read_at(output.get(), 0, most_output), read_at(errors.get(), 0, most_output)};
}

Reply clean_up_call(Strings command, record::SignalRelay& relay) {
  return make_call({.command = std::move(command), .time_limit = Seconds(120), .is_clean_up = true}, relay);
}

/// The options of `run` that `pull` has too.
bool bears_on_pull(const Option& option) {
  static const Strings names = split(
      "platform arch os variant quiet authfile creds cert-dir tls-verify decryption-key retry retry-delay "
      "disable-content-trust verify cosign-key insecure-registry",
      " ");
  return includes(names, option.name);
}

}  // namespace

void attend_to_signals(record::SignalRelay& relay, pid_t client, Millis patience) {
  pollfd signals{relay.descriptor(), POLLIN, 0};
  ::poll(&signals, 1, static_cast<int>(patience.count()));
  relay.deliver_to(client);
}

std::string help_of(Strings command, record::SignalRelay& relay) {
  command.emplace_back("--help");
  const Reply reply = make_call({.command = command}, relay);
  if (!reply.ok()) {
    throw Error("cannot run the container engine: {}", reply.complaint());
  }
  return reply.output + reply.errors;
}

Strings Engine::command(Strings words) const {
  words.insert(words.begin(), line_.engine.begin(), line_.engine.end());
  return words;
}

Engine::LocalImage Engine::fetch_image(std::optional<Millis> time_limit) const {
  if (!line_.has_named_containers() || line_.options.is_on("rootfs")) {
    return {.reference = line_.image};
  }
  const auto inspect = [&](const std::string& image) {
    return make_call({.command = command({"image", "inspect", image}), .time_limit = time_limit}, relay_);
  };
  const std::string policy = lower(line_.options.value("pull").value_or("missing"));
  LocalImage image{.reference = line_.image};
  Reply inspected = inspect(line_.image);
  const bool is_missing = inspected.status && !inspected.ok();
  if (policy == "always" || policy == "newer" || (is_missing && policy != "never")) {
    Strings words = command({"pull"});
    append(words, line_.options.words(bears_on_pull));
    words.push_back(line_.image);
    const Stopwatch pulling;
    const bool prints_id = line_.kind == EngineKind::podman;
    const Reply pulled = make_call(
        {.command = words, .time_limit = time_limit, .keeps_output = prints_id, .keeps_errors = false},
        relay_);
    image.pull = pulling.elapsed();
    if (!pulled.status) {
      throw Error("the image was still being pulled after {}; pull it first, or allow more time with --until",
                  format_duration(image.pull));
    }
    if (!pulled.ok() && (policy != "newer" || is_missing)) {
      throw Error("{} could not pull the image; its error is above", name_of(line_.kind));
    }
    // A name such as oci-archive:FILE says where an image came from, and not what it is called now.
    inspected = inspect(line_.image);
    if (!inspected.ok() && prints_id) {
      image.reference = trim(pulled.output);
      inspected = inspect(image.reference);
    }
  }
  if (!inspected.ok()) {
    throw Error("{} could not inspect the image: {}", name_of(line_.kind), inspected.complaint());
  }
  image.settings = parse_image(inspected.output);
  return image;
}

std::optional<std::string> Engine::container_with_label(const std::string& label) const {
  const Reply reply = clean_up_call(command({"ps", "-aq", "--filter", "label=" + label}), relay_);
  const Strings ids = split(reply.output, "\n");
  return reply.ok() && !ids.empty() ? std::optional(ids.front()) : std::nullopt;
}

std::optional<ContainerState> Engine::state_of(const std::string& container) const {
  const Reply reply = clean_up_call(command({"container", "inspect", container}), relay_);
  using Pointer = report::Json::json_pointer;
  try {
    const report::Json json = report::Json::parse(reply.output).at(0);
    return ContainerState{.running = json.value(Pointer("/State/Running"), false),
                          .oom_killed = json.value(Pointer("/State/OOMKilled"), false),
                          .exit_status = json.value(Pointer("/State/ExitCode"), 0),
                          .memory_limit = json.value(Pointer("/HostConfig/Memory"), std::uint64_t{0})};
  } catch (const report::Json::exception&) {
    return std::nullopt;
  }
}

void Engine::send_signal(const std::string& container, int signal) const {
  // It fails if the container has just ended by itself.
  clean_up_call(command({"kill", fmt::format("--signal={}", signal), container}), relay_);
}

void Engine::remove(const std::string& container) const {
  const Reply reply = clean_up_call(command({"rm", "--force", "--volumes", container}), relay_);
  if (!reply.ok() && (!reply.status || state_of(container))) {
    log_line(fmt::format("cannot remove the container {}: {}", container, reply.complaint()));
  }
}

}  // namespace gpuprobe::container

// Why a start failed: the process whose end began the failure, and its last error.
#pragma once

#include <optional>

#include "gpuprobe/cuda/errors.hpp"
#include "gpuprobe/report/fields.hpp"
#include "gpuprobe/util/ranges.hpp"
#include "gpuprobe/util/text.hpp"
#include "gpuprobe/util/units.hpp"

namespace gpuprobe::report {

/// What an error's text is about. known_messages.cpp has the wordings.
enum class ErrorTopic {
  other,
  /// It names CUDA, one of its libraries or the GPU, and has no topic of its own.
  gpu,
  /// It passes on the failure of a child process.
  child,
  /// Another rank has gone, or did not answer.
  peer,
  gpu_memory,
  gpu_busy,
  no_kernel_image,
  duplicate_gpu,
  no_compiler,
  no_python_headers,
  no_space,
  host_memory,
  threads,
  open_files,
};

constexpr auto names_of(ErrorTopic /*tag*/) {
  return std::array{"other",           "gpu",
                    "child",           "peer",
                    "gpu_memory",      "gpu_busy",
                    "no_kernel_image", "duplicate_gpu",
                    "no_compiler",     "no_python_headers",
                    "no_space",        "host_memory",
                    "threads",         "open_files"};
}

/// A kind of word in an error's text. Rules weigh these with the facts, so that they need no text that a
/// recording masks. known_messages.cpp has the words.
enum class ErrorSign {
  gpu,
  lack,
  memory,
  host_memory,
  allocation_refused,
  locking,
  infiniband,
  space,
  bus_error,
  killed,
  threads,
  try_again,
  system_file_table,
  process_one,
};

constexpr auto names_of(ErrorSign /*tag*/) {
  return std::array{"gpu",
                    "lack",
                    "memory",
                    "host_memory",
                    "allocation_refused",
                    "locking",
                    "infiniband",
                    "space",
                    "bus_error",
                    "killed",
                    "threads",
                    "try_again",
                    "system_file_table",
                    "process_one"};
}

/// The last thing that a process said. `message` and `lines` may hold secrets, so exports mask them, and
/// prose quotes them only as `quoted_error` does.
struct LastError {
  std::optional<std::string> exception;
  std::optional<std::string> place;
  std::string message;
  Strings lines;
  std::string known_message;
  Extensible<ErrorTopic> topic = ErrorTopic::other;
  std::vector<Extensible<ErrorSign>> signs;

  static void fields(auto& self, auto&& visit) {
    visit("exception", self.exception, "The type of the Python or C++ exception; null if there was none.");
    visit("place", self.place,
          "Where it was raised: the innermost frame of the user's code, or else of any.");
    visit("message", self.message,
          "The first line of its message, or else the most telling of the last lines on stderr. Redaction "
          "leaves only "
          "`known_message`.");
    visit("lines", self.lines, "The rest of the message, or else those lines. Redaction removes them.");
    visit("known_message", self.known_message,
          "The part that is a known message of CUDA, a framework or the system.", vocabulary);
    visit("topic", self.topic, "What it is about.");
    visit("signs", self.signs, "The kinds of word in it that bear on a limit.", vocabulary);
  }
};

struct FailedCall {
  std::string call;
  cuda::ErrorCode code{};
  std::optional<std::uint64_t> bytes;

  static void fields(auto& self, auto&& visit) {
    visit("call", self.call, "The driver call.", vocabulary);
    visit("code", self.code, "CUDA's error number.");
    visit("size_bytes", self.bytes, "What it asked for, if it is an allocation.");
  }
};

/// A signal that asks to stop, and that no process of the command sent.
struct OutsideSignal {
  int signal = 0;
  Millis at{};
  bool progressing = false;

  static void fields(auto& self, auto&& visit) {
    visit("signal", self.signal, "Its number.");
    visit("at_ms", self.at, "When it came.");
    visit("progressing", self.progressing, "Whether the start was working or loading in the seconds before.");
  }
};

/// The first death.
struct StartFailure {
  int pid = 0;
  std::string name;
  std::string program;
  std::optional<int> rank;
  Millis at{};
  bool ended = true;
  std::optional<int> exit_status;
  std::optional<int> signal;
  std::optional<std::string> signal_sender;
  std::optional<std::string> activity;
  std::optional<std::string> site;
  std::optional<LastError> error;
  std::optional<FailedCall> failed_call;
  std::optional<OutsideSignal> outside_signal;
  Strings followers;
  Strings waiting;

  [[nodiscard]] bool is_about(ErrorTopic topic) const { return error && error->topic == topic; }
  [[nodiscard]] bool shows(ErrorSign sign) const {
    return error && any_where(error->signs, [&](const auto& one) { return one == sign; });
  }

  static void fields(auto& self, auto&& visit) {
    visit("pid", self.pid, "The process whose end began the failure.");
    visit("name", self.name, "Its rank, role or program, or \"the command\".");
    visit("program", self.program, "Its executable.");
    visit("rank", self.rank, "Its rank, if it is one.");
    visit("at_ms", self.at, "When it raised its exception, or else ended.");
    visit("ended", self.ended, "False if it raised an exception, and then hung while exiting.");
    visit("exit_status", self.exit_status, "Its status, if it exited; 0 for a rank that others waited for.");
    visit("signal", self.signal, "The signal that killed it.");
    visit("signal_sender", self.signal_sender,
          "The process of the command that sent it a signal to stop, or \"itself\".");
    visit("activity", self.activity, "What it was doing.");
    visit("site", self.site, "The function that it was in.");
    visit("error", self.error, "Its last error.");
    visit("failed_call", self.failed_call, "Its last failed driver call, unless it survived that.");
    visit("outside_signal", self.outside_signal, "Set if the failure began with a signal from outside.");
    visit("followers", self.followers, "The processes that failed after it; the first few.");
    visit("waiting", self.waiting, "The ranks, or the parent, that still waited for it at the end.");
  }
};

/// From the end of what a process wrote to stderr; nothing if that is blank.
std::optional<LastError> parse_last_error(std::string_view text);
/// Without what may be secret. Its topic and signs stay.
LastError harmless_part(LastError error);
/// In quotation marks, with the exception's type.
std::string quoted_error(const LastError& error);
std::string quoted_line(const std::string& line);

/// "SIGKILL".
std::string signal_name(int number);

}  // namespace gpuprobe::report

// What bears on how processes ended.
#pragma once

#include "gpuprobe/report/failure.hpp"

namespace gpuprobe::recording {

/// The end of what a process wrote to stderr.
struct LastWords {
  report::LastError error;
  Millis written{};
  /// When it began its last Python traceback, if `error` is from one.
  std::optional<Millis> raised;
  /// Beside an exception, in case that was only logged: the very last line.
  std::optional<report::LastError> last_line;
  /// The time of the main thread's first sample that was read after the words. It can have begun before them.
  std::optional<Millis> next_sample;

  static void fields(auto& self, auto&& visit) {
    visit("error", self.error, "");
    visit("written_ms", self.written, "");
    visit("raised_ms", self.raised, "");
    visit("last_line", self.last_line, "");
    visit("next_sample_ms", self.next_sample, "");
  }
};

struct SentSignal {
  /// 0 for one that gpuprobe got.
  int sender = 0;
  /// As `kill` takes it, in the sender's pid namespace.
  int target = 0;
  int signal = 0;
  Millis at{};

  static void fields(auto& self, auto&& visit) {
    visit("sender", self.sender, "");
    visit("target", self.target, "");
    visit("signal", self.signal, "");
    visit("at_ms", self.at, "");
  }
};

}  // namespace gpuprobe::recording

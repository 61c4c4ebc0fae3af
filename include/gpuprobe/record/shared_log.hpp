#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "gpuprobe/inject/hooks.hpp"
#include "gpuprobe/inject/log_format.hpp"
#include "gpuprobe/util/environment.hpp"
#include "gpuprobe/util/temp_dir.hpp"
#include "gpuprobe/util/text.hpp"

namespace gpuprobe::record {

/// A copy of one record. A traced program can overwrite the log, so nothing in it is trusted as a size or
/// index.
struct LogEntry {
  inject::Note note = inject::Note::none;
  /// Set for calls and contexts.
  const inject::Hook* hook = nullptr;
  int pid = 0;
  int tid = 0;
  /// Since the command was started.
  Millis start{};
  std::optional<Millis> end;
  int result = 0;
  std::array<std::uint64_t, 6> values{};
  inject::Registers registers{};
  /// These point into the log.
  std::string_view text;
  std::string_view stack;

  [[nodiscard]] bool is(inject::Role role) const { return hook != nullptr && hook->role == role; }
  /// Of a call or a context: the hooked function, without its wildcard.
  [[nodiscard]] std::string function() const { return replace_all(hook->name, "*", ""); }
};

/// The tracer library and an empty log, where a command's processes can reach them.
class SharedLog {
 public:
  /// Throws Error if there is no place from which a library can be loaded, or this loader would break the
  /// command.
  explicit SharedLog(TempDir& scratch);
  ~SharedLog();

  /// For processes that outlive gpuprobe: the programs that they start from now on are not traced.
  void retire();
  SharedLog(const SharedLog&) = delete;
  SharedLog& operator=(const SharedLog&) = delete;

  [[nodiscard]] EnvironmentChanges environment() const;
  [[nodiscard]] const std::string& tracer_path() const { return tracer_path_; }

  /// Sets time zero.
  void start_clock(Clock::time_point origin) { origin_ = origin; }

  [[nodiscard]] std::size_t size() const;
  /// Its note is `none` if it has not been written yet.
  [[nodiscard]] LogEntry at(std::size_t index) const;
  [[nodiscard]] bool kernel_finished() const { return log_->kernel_finished; }
  [[nodiscard]] bool overflowed() const { return log_->overflowed; }

 private:
  Fd tracer_file_;
  Fd log_file_;
  std::string tracer_path_;
  std::string log_path_;
  inject::Log* log_ = nullptr;
  Clock::time_point origin_;
};

}  // namespace gpuprobe::record

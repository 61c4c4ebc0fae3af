#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>

#include "gpuprobe/util/environment.hpp"
#include "gpuprobe/util/error.hpp"
#include "gpuprobe/util/file.hpp"

namespace gpuprobe::inline util {

struct Launch {
  Strings arguments;
  /// Searched in PATH; the first argument if empty.
  std::string executable;
  EnvironmentChanges environment;
  /// The child's descriptor, and ours that it becomes.
  std::map<int, int> descriptors;
  /// Its working directory; this process's if empty.
  fs::path directory;
  /// A helper gets a process group of its own, away from the terminal's signals.
  bool helper = true;
};

/// What a shell gives for a process that the signal killed.
constexpr int status_of_signal(int signal) { return 128 + signal; }

struct ExitStatus {
  int code = 0;
  int signal = 0;

  [[nodiscard]] bool ok() const { return code == 0 && signal == 0; }
  [[nodiscard]] int as_shell_gives_it() const { return signal != 0 ? status_of_signal(signal) : code; }
  /// "exit status 1" or "signal 11 (Segmentation fault)".
  [[nodiscard]] std::string describe() const;
};

struct LaunchError : Error {
  LaunchError(const std::string& program, int cause)
      : Error("cannot run {}: {}", program, errno_text(cause)), number(cause) {}
  int number;
};

/// A child process, stopped with its owner and killed with its parent. Start it from the main thread: the
/// kernel ties the parent-death signal to the thread that forked.
class Subprocess {
 public:
  explicit Subprocess(const Launch& launch);
  ~Subprocess();
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }
  /// Nothing if it still runs after `patience`.
  std::optional<ExitStatus> wait_for(Millis patience);
  /// SIGTERM, then SIGKILL. Returns even if the process is stuck in the kernel.
  void stop();

 private:
  pid_t pid_ = -1;
  bool helper_;
  bool abandoned_ = false;
  std::optional<ExitStatus> status_;
};

/// Where PATH finds `name`, or `name` itself if it has a slash.
std::optional<fs::path> find_program(const std::string& name);

/// Keeps descriptors 0 to 2 occupied and turns a closed pipe or a file-size limit into a write error.
/// Children get the original signal dispositions back. Call it first.
void prepare_standard_streams();

}  // namespace gpuprobe::inline util

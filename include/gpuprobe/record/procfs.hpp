// What /proc and the kernel say about a process. A process can end at any moment, so no reader here throws.
#pragma once

#include <array>
#include <set>

#include "gpuprobe/util/file.hpp"

namespace gpuprobe::record {

std::optional<std::string> read_proc(int pid, std::string_view name);
/// Empty if it cannot be read.
std::string read_proc_link(int pid, std::string_view name);
/// The numbers among the names in one of a process's directories, or in /proc itself.
std::vector<int> numbered_entries(const fs::path& directory);
/// The number after `key` in a file of "key: value" lines.
std::uint64_t keyed_number(std::string_view text, std::string_view key);

struct ProcessStatus {
  char state = '?';
  int parent = 0;
  int threads = 0;
  /// Tells a process from a later one with its number.
  std::uint64_t started = 0;
  /// Changes with each exec.
  std::uint64_t stack_address = 0;
  /// It has not called exec since it was forked.
  bool forked = false;
  /// The kernel is taking it down, which can last long for a process with a GPU or much memory.
  bool exiting = false;
  /// It has taken a fatal signal, as a thread also does when another exits or calls exec.
  bool signalled = false;

  [[nodiscard]] bool has_ended() const { return (state == 'Z' && threads <= 1) || state == 'X'; }
};

/// `task` is "task/TID/" for one thread, or empty for the process.
std::optional<ProcessStatus> status_of(int pid, const std::string& task = "");
/// As status_of, and with `stack_address` and `forked` also where `stat` lacks them, as under gVisor.
std::optional<ProcessStatus> execution_status_of(int pid);
/// Of all its threads together.
std::optional<Millis> cpu_time_of(int pid);
/// Of the calling thread.
Millis own_cpu_time();
/// The living processes below `ancestor`, parents first.
std::vector<int> descendants_of(int ancestor);
bool is_descendant(int pid, int ancestor);
/// Whether this kernel has the file in /proc/PID/task/TID. gVisor lacks `syscall`, `schedstat` and
/// `children`.
bool kernel_has_task_file(std::string_view name);
/// Throws Error if /proc numbers processes as another PID namespace does, so that it would show strangers.
void require_own_proc();
/// "python (pid 12)".
std::string process_label(int pid);

/// Where a thread is blocked, from its `syscall` file.
struct BlockedCall {
  /// Negative outside a system call, as in a page fault.
  long number = -1;
  std::array<std::uint64_t, 6> arguments{};
  std::uint64_t stack_pointer = 0;
  std::uint64_t program_counter = 0;
};

/// Nothing for a thread that is running.
std::optional<BlockedCall> parse_blocked_call(std::string_view text);

/// Reads another process's memory without stopping it.
class ProcessMemory {
 public:
  explicit ProcessMemory(int pid) : pid_(pid) {}

  /// Fewer bytes, or none, where the memory ends or may not be read.
  [[nodiscard]] std::string read(std::uint64_t address, std::size_t size) const;
  /// 0 if it cannot be read.
  [[nodiscard]] std::uint64_t word(std::uint64_t address) const;
  [[nodiscard]] std::string c_string(std::uint64_t address) const;

 private:
  int pid_;
};

}  // namespace gpuprobe::record

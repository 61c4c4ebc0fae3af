#include "gpuprobe/record/procfs.hpp"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/uio.h>
#include <unistd.h>

#include <ctime>
#include <map>

#include "gpuprobe/util/error.hpp"
#include "gpuprobe/util/reader.hpp"

namespace gpuprobe::record {
namespace {

/// An address on the first stack, which each exec chooses anew and a fork keeps; 0 if it cannot be read.
std::uint64_t address_of_exec_seed(int pid) {
  const std::string vector = read_proc(pid, "auxv").value_or("");
  constexpr std::size_t word = sizeof(std::uint64_t);
  for (std::size_t at = 0; at + 2 * word <= vector.size(); at += 2 * word) {
    if (value_at<std::uint64_t>(vector, at) == AT_RANDOM) {
      return value_at<std::uint64_t>(vector, at + word);
    }
  }
  return 0;
}

}  // namespace

std::optional<std::string> read_proc(int pid, std::string_view name) {
  return read_system_file(fmt::format("/proc/{}/{}", pid, name), 64 * MiB);
}

std::string read_proc_link(int pid, std::string_view name) {
  std::error_code ignored;
  return fs::read_symlink(fmt::format("/proc/{}/{}", pid, name), ignored);
}

std::vector<int> numbered_entries(const fs::path& directory) {
  std::vector<int> numbers;
  for (const auto& name : list_directory(directory)) {
    if (const auto number = parse_integer<int>(name)) {
      numbers.push_back(*number);
    }
  }
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

std::uint64_t keyed_number(std::string_view text, std::string_view key) {
  const std::size_t at = text.find(key);
  std::uint64_t number = 0;
  if (at != std::string_view::npos) {
    const std::string_view rest = trim(text.substr(at + key.size()));
    std::from_chars(rest.data(), rest.data() + rest.size(), number);
  }
  return number;
}

std::optional<ProcessStatus> status_of(int pid, const std::string& task) {
  // The positions of the fields after the program's name; see proc_pid_stat(5).
  enum Field : std::size_t {
    state = 0,
    parent = 1,
    flags = 6,
    threads = 17,
    start_time = 19,
    start_of_stack = 25
  };
  constexpr unsigned exiting_flag = 0x4;
  constexpr unsigned forked_without_exec = 0x40;
  constexpr unsigned signalled_flag = 0x400;
  const std::string text = read_proc(pid, task + "stat").value_or("");
  const Strings fields = split(std::string_view(text).substr(text.rfind(')') + 1), " ");
  if (fields.size() <= start_of_stack) {
    return std::nullopt;
  }
  const unsigned task_flags = parse_integer<unsigned>(fields[flags]).value_or(0);
  return ProcessStatus{.state = fields[state].front(),
                       .parent = parse_integer<int>(fields[parent]).value_or(0),
                       .threads = parse_integer<int>(fields[threads]).value_or(0),
                       .started = parse_integer<std::uint64_t>(fields[start_time]).value_or(0),
                       .stack_address = parse_integer<std::uint64_t>(fields[start_of_stack]).value_or(0),
                       .forked = (task_flags & forked_without_exec) != 0,
                       .exiting = (task_flags & exiting_flag) != 0,
                       .signalled = (task_flags & signalled_flag) != 0};
}

std::optional<ProcessStatus> execution_status_of(int pid) {
  static const bool stat_has_stack = status_of(::getpid()).value_or(ProcessStatus()).stack_address != 0;
  auto status = status_of(pid);
  if (status && !stat_has_stack) {
    status->stack_address = address_of_exec_seed(pid);
    status->forked =
        status->stack_address != 0 && status->stack_address == address_of_exec_seed(status->parent);
  }
  return status;
}

std::optional<Millis> cpu_time_of(int pid) {
  clockid_t clock{};
  timespec time{};
  if (::clock_getcpuclockid(pid, &clock) != 0 || ::clock_gettime(clock, &time) != 0) {
    return std::nullopt;
  }
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

Millis own_cpu_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::vector<int> descendants_of(int ancestor) {
  std::map<int, std::vector<int>> children;
  for (const int pid : numbered_entries("/proc")) {
    const auto status = status_of(pid);
    if (status && !status->has_ended()) {
      children[status->parent].push_back(pid);
    }
  }
  std::vector<int> found = std::exchange(children[ancestor], {});
  for (std::size_t at = 0; at < found.size(); ++at) {
    for (const int child : std::exchange(children[found[at]], {})) {
      found.push_back(child);
    }
  }
  return found;
}

bool is_descendant(int pid, int ancestor) {
  // Numbers that are used again during the walk could make a ring.
  constexpr int deepest = 1000;
  for (int depth = 0; depth < deepest && pid > 0; ++depth) {
    pid = status_of(pid).value_or(ProcessStatus()).parent;
    if (pid == ancestor) {
      return true;
    }
  }
  return false;
}

bool kernel_has_task_file(std::string_view name) {
  return path_exists(fmt::format("/proc/self/task/{}/{}", ::getpid(), name));
}

void require_own_proc() {
  std::error_code ignored;
  if (path_exists("/proc/1") && fs::read_symlink("/proc/self", ignored) != std::to_string(::getpid())) {
    throw Error(
        "cannot watch processes: /proc belongs to another PID namespace; mount this namespace's own, as "
        "`unshare --mount-proc` does");
  }
}

std::string process_label(int pid) {
  return fmt::format("{} (pid {})", read_proc(pid, "comm").value_or("a process"), pid);
}

std::optional<BlockedCall> parse_blocked_call(std::string_view text) {
  const Strings words = split(text, " ");
  if (words.size() < 3) {
    return std::nullopt;
  }
  const auto hexadecimal = [&](std::size_t at) {
    return parse_integer<std::uint64_t>(replace_all(words[at], "0x", ""), 16).value_or(0);
  };
  BlockedCall call{.number = parse_integer<long>(words.front()).value_or(-1),
                   .stack_pointer = hexadecimal(words.size() - 2),
                   .program_counter = hexadecimal(words.size() - 1)};
  for (std::size_t at = 0; at < call.arguments.size() && at + 3 < words.size(); ++at) {
    call.arguments[at] = hexadecimal(at + 1);
  }
  return call;
}

std::string ProcessMemory::read(std::uint64_t address, std::size_t size) const {
  std::string bytes(size, '\0');
  const iovec to{bytes.data(), size};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the address is in another process
  const iovec from{reinterpret_cast<void*>(address), size};
  ssize_t count = ::process_vm_readv(pid_, &to, 1, &from, 1, 0);
  if (const int cause = errno; count < 0 && (cause == ENOSYS || cause == EPERM)) {
    // gVisor has only the file, and the seccomp profile of Docker 20.10 allows only that.
    const Fd memory(::open(fmt::format("/proc/{}/mem", pid_).c_str(), O_RDONLY | O_CLOEXEC));
    count = memory ? ::pread(memory.get(), bytes.data(), size, static_cast<off_t>(address)) : -1;
    errno = memory ? errno : cause;
  }
  bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  return bytes;
}

std::uint64_t ProcessMemory::word(std::uint64_t address) const {
  const std::string bytes = read(address, sizeof address);
  return bytes.size() == sizeof address ? value_at<std::uint64_t>(bytes, 0) : 0;
}

std::string ProcessMemory::c_string(std::uint64_t address) const {
  return std::string(string_at(read(address, 4 * KiB), 0));
}

}  // namespace gpuprobe::record

#pragma once

#include <array>
#include <atomic>
#include <cstdint>

// The memory that traced processes share with gpuprobe. It outlives SIGKILL, and needs no lock and no
// descriptor.
namespace gpuprobe::inject {

inline constexpr const char* log_variable = "GPUPROBE_TRACE_LOG";

inline constexpr const char* library_variable = "GPUPROBE_TRACE_LIBRARY";

// These two list files as DEVICE:INODE, separated by commas.
/// The pipes and pseudo-terminals in which gpuprobe looks for patterns.
inline constexpr const char* watched_variable = "GPUPROBE_TRACE_WATCHED";
/// Those of them that stand in for the controlling terminal.
inline constexpr const char* terminal_variable = "GPUPROBE_TRACE_TERMINAL";

enum class Note : std::uint32_t {
  /// Reserved, and not yet written.
  none,
  /// A program began. text: its executable. values: see ProcessValue.
  process,
  exit,
  /// text: its path. values[0]: its load address.
  object,
  /// The loader is at work.
  loading,
  /// A hooked function. values: its first arguments.
  call,
  /// A call that made a context. text: a Device. values: see ContextValue.
  context,
  /// A thread keeps trying something. text: a path, a name or a sockaddr. values: see LoopValue. end: the
  /// last try.
  polling,
  /// An object calls the driver in a way that the loader does not show. text: its path.
  bypass,
  /// The driver read a variable. text: NAME=value, or NAME if it is not set.
  variable,
  /// The driver opened an entry of its JIT cache. text: its path. values[0]: whether for writing.
  cache_entry,
  /// The program could not start with the tracer, and goes on without.
  withdrawal,
  /// The loader begins to look for a library. text: its name. values[0]: the load address of the object that
  /// asks.
  search,
  /// It tries a file. text: its path. values[0]: the LA_SER_ constant that says why.
  candidate,
  /// A compiler ends. values[0]: its status.
  exit_status,
  /// The driver was asked for its version. values[0]: the answer. registers: the caller's.
  driver_version,
  /// A parent has collected a child. values[0]: its number as the parent knows it. values[1]: its status.
  child_exit,
  /// text: a ring with the end of what the process wrote to stderr. values: see ErrorValue. end: the last
  /// write.
  error_output,
  /// values[0] and values[1]: the arguments of kill.
  signal,
  /// values: see ShortageValue and RefusalKind. text: the file. end: when such a call next succeeded.
  refusal,
  /// values: see LimitValue.
  limits,
  /// values: see ShortageValue and GpuOccasion. text: a PciAddress. end: as for a refusal.
  gpu_memory,
};

enum ProcessValue : std::size_t { forked_from, launch_count };
/// The bytes written in all, and the nanoseconds from the record's start to the last Python traceback, or 0.
enum ErrorValue : std::size_t { error_bytes, traceback_delay };
inline constexpr std::uint32_t error_ring_size = 16U << 10U;
enum class LoopKind : std::uint64_t { path, lock, peer, name, child, spin };
/// Rounds are the tries that follow a pause. The child is 0 unless it always was the same one.
enum LoopValue : std::size_t { loop_rounds, loop_tries, loop_kind, loop_child };
/// What was done while a context was current, counted until it is plain that the context is in real use.
enum ContextValue : std::size_t { context_operations, context_bytes };
inline constexpr std::uint64_t counted_operations = 64;
inline constexpr std::uint64_t counted_bytes = 32U << 20U;
/// The arguments of an upload. After a call that pins memory, the first two values are its address and size.
enum TransferValue : std::size_t { pinned_address = 0, pinned_size = 1, upload_source = 1, upload_size = 2 };
/// For a launch, this value is the number of earlier launches of that kernel.
inline constexpr std::size_t launch_ordinal = 5;

/// For a compiler's call, this value is the function's address.
inline constexpr std::size_t compiler_address = 5;

enum ShortageValue : std::size_t { shortage_kind, shortage_asked, shortage_limit, shortage_available };
enum class RefusalKind : std::uint64_t { space, sparse_file, task, address_space, locked_memory };
enum class GpuOccasion : std::uint64_t { first_allocation, query, failed_allocation, failed_context };
enum LimitValue : std::size_t { soft_open_files, hard_open_files, soft_locked_bytes };

struct PciAddress {
  int domain, bus, slot;
};

/// Bytes in the log's data area.
struct Blob {
  std::uint32_t offset;
  std::uint32_t size;
};

/// Enough to unwind a stack, with a copy of it that starts at `sp`.
struct Registers {
  std::uint64_t pc;
  std::uint64_t sp;
  std::uint64_t fp;
  std::uint64_t lr;
};

/// Times are nanoseconds of CLOCK_MONOTONIC. Aligned, so that processes do not share a counter's cache line.
struct alignas(64) Record {
  /// Written last.
  std::atomic<Note> note;
  std::uint32_t hook;
  /// As gpuprobe's /proc has them, whatever the PID namespace of the process.
  std::int32_t pid;
  std::int32_t tid;
  std::uint64_t start;
  /// 0 while a call runs.
  std::atomic<std::uint64_t> end;
  std::atomic<std::int64_t> result;
  std::array<std::atomic<std::uint64_t>, 6> values;
  Registers registers;
  Blob text;
  Blob stack;
};

struct Device {
  std::array<char, 16> uuid;
  std::array<char, 96> name;
  PciAddress address;
  /// Its number in that process, capability, and the driver's CUDA version.
  int ordinal, major, minor, driver;
};

inline constexpr std::uint32_t log_magic = 0x47505432;

struct LogHeader {
  std::uint32_t magic;
  /// The inode of gpuprobe's PID namespace, and the device of its /proc.
  std::uint64_t pid_namespace;
  std::uint64_t proc_device;

  /// Set once a wait for the GPU has followed a launch.
  std::atomic<bool> kernel_finished;
  std::atomic<bool> overflowed;
  /// Set shortly before gpuprobe closes the tracer's file, so that no further program is told to load it.
  std::atomic<bool> retired;
  /// A process had a loader that does not show auditors the bindings of BIND_NOW and RTLD_NOW.
  std::atomic<bool> old_loader;
  /// Under such a loader, a library's symbols could not be redirected either.
  std::atomic<bool> missed_bindings;
  alignas(64) std::atomic<std::uint64_t> records_used;
  std::atomic<std::uint64_t> data_used;
};

// The log is a sparse file: the header, the records, and then the data. A mapping counts against the
// program's RLIMIT_AS and RLIMIT_MEMLOCK, so each process maps only the windows that it writes to. No record
// or blob crosses a window's end.
// Past these counts a process's calls are passed on untimed, which bounds the log and keeps steady loops
// fast.
inline constexpr std::uint32_t timed_transfers = 512;
inline constexpr std::uint32_t timed_large_uploads = 4096;
inline constexpr std::uint32_t timed_loads = 16384;
inline constexpr std::uint32_t timed_launches_per_kernel = 9;
inline constexpr std::size_t window_size = 64U << 10U;
inline constexpr std::size_t record_capacity = 1U << 18U;
inline constexpr std::size_t data_capacity = 128U << 20U;
inline constexpr std::size_t records_per_window = window_size / sizeof(Record);

/// Where a record lies in the file.
constexpr std::size_t record_position(std::size_t index) {
  return (1 + index / records_per_window) * window_size + index % records_per_window * sizeof(Record);
}

/// Where a blob lies in the file.
constexpr std::size_t data_position(std::size_t offset) {
  return (record_position(record_capacity) / window_size + 1) * window_size + offset;
}

inline constexpr std::size_t log_size = data_position(data_capacity);
inline constexpr std::size_t window_count = log_size / window_size;

}  // namespace gpuprobe::inject

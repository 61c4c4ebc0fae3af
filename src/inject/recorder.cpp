#include "gpuprobe/inject/recorder.hpp"

#include <fcntl.h>
#include <sys/mman.h>

namespace gpuprobe::inject {
namespace {

Log* the_log = nullptr;
/// Stands in for the process's record once the log is full.
Record spare_process;
std::atomic<Record*> process_record = &spare_process;
std::atomic<int> announced_pid = 0;

Record* reserve_record(int pid) {
  const std::uint64_t index = the_log->records_used.fetch_add(1, std::memory_order_relaxed);
  if (index >= record_capacity) {
    the_log->overflowed = true;
    return nullptr;
  }
  Record& record = the_log->records[index];
  record.pid = pid;
  record.tid = static_cast<int>(system_call(SYS_gettid));
  record.start = monotonic_now();
  return &record;
}

Blob reserve_data(std::size_t size, std::size_t limit) {
  size = (size + 7) / 8 * 8;
  if (the_log->data_used.load(std::memory_order_relaxed) + size > limit) {
    return {};
  }
  const std::uint64_t offset = the_log->data_used.fetch_add(size, std::memory_order_relaxed);
  return offset + size <= data_capacity
             ? Blob{static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(size)}
             : Blob{};
}

int announce_if_new() {
  const auto pid = static_cast<int>(system_call(SYS_getpid));
  const int parent = announced_pid.exchange(pid);
  Record* record = parent != pid ? reserve_record(pid) : nullptr;
  if (record != nullptr) {
    std::array<char, 1024> program;
    const long length =
        parent == 0 ? system_call(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program.data(), program.size())
                    : 0;
    record->text =
        length > 0 ? store({{program.data(), static_cast<std::size_t>(length)}}) : own_process().text;
    record->values[forked_from] = to_word(parent);
    publish(*record, Note::process);
    process_record = record;
  }
  return pid;
}

}  // namespace

bool open_log(const char* path) {
  const long fd = system_call(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  if (fd < 0) {
    return false;
  }
  // A daemon can outlive gpuprobe, and the path then leads to something else.
  const bool sized = system_call(SYS_lseek, fd, 0, SEEK_END) == sizeof(Log);
  const long address =
      sized ? system_call(SYS_mmap, 0, sizeof(Log), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0)
            : -1;
  system_call(SYS_close, fd);
  if (address < 0 || from_word<Log>(to_word(address))->magic != log_magic) {
    return false;
  }
  system_call(SYS_madvise, address, sizeof(Log), MADV_DONTDUMP);
  the_log = from_word<Log>(to_word(address));
  announce_if_new();
  return true;
}

Log& shared_log() { return *the_log; }

Record& own_process() { return *process_record.load(std::memory_order_relaxed); }

void notice_fork() { announce_if_new(); }

Record* new_record() { return reserve_record(announce_if_new()); }

Blob store(std::initializer_list<Piece> pieces) {
  std::size_t size = 0;
  for (const Piece& one : pieces) {
    size += one.size;
  }
  const Blob room = reserve_data(size, data_capacity);
  if (room.size < size) {
    the_log->overflowed = true;
    return {};
  }
  char* to = the_log->data.data() + room.offset;
  for (const Piece& one : pieces) {
    __builtin_memcpy(to, one.data, one.size);
    to += one.size;
  }
  return {room.offset, static_cast<std::uint32_t>(size)};
}

Blob store_absolute(const char* path) {
  std::array<char, 1024> folder;
  const long length = path[0] == '/' ? 0 : system_call(SYS_getcwd, folder.data(), folder.size());
  if (length <= 0) {
    return store({piece(path)});
  }
  return store({{folder.data(), static_cast<std::size_t>(length - 1)}, piece("/"), piece(path)});
}

void note_text(Note note, Blob text, Word value) {
  if (Record* record = new_record()) {
    record->text = text;
    record->values[0] = value;
    publish(*record, note);
  }
}

Blob reserve_stack(std::uint32_t size) { return reserve_data(size, data_capacity / 4 * 3); }

Blob copy_stack(Blob room, Word sp) {
  // The kernel stops at the end of the stack, where a plain copy would fault. Sandboxes that forbid
  // process_vm_readv on pain of death still allow reading a file.
  char* to = the_log->data.data() + room.offset;
  const long memory = system_call(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDONLY | O_CLOEXEC);
  long copied = memory;
  if (memory >= 0) {
    copied = system_call(SYS_pread64, memory, to, room.size, sp);
    system_call(SYS_close, memory);
  }
  if (copied < 0) {
    constexpr Word smallest_page = 4096;
    const Word rest_of_page = smallest_page - sp % smallest_page;
    copied = static_cast<long>(rest_of_page < room.size ? rest_of_page : room.size);
    __builtin_memcpy(to, from_word<const void>(sp), static_cast<std::size_t>(copied));
  }
  return {room.offset, static_cast<std::uint32_t>(copied)};
}

}  // namespace gpuprobe::inject

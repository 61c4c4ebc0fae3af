#include "gpuprobe/record/wait_finder.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>

#include "gpuprobe/record/locks.hpp"
#include "gpuprobe/record/memory_map.hpp"
#include "gpuprobe/record/sockets.hpp"
#include "gpuprobe/util/ranges.hpp"
#include "gpuprobe/util/reader.hpp"

namespace gpuprobe::record {
namespace {

constexpr std::size_t most_descriptors = 64;

/// How a system call names what it waits for.
enum class Naming {
  nothing,
  sleep,
  thread,
  child,
  descriptor,
  poll_list,
  select_sets,
  epoll_set,
  path,
  path_at,
  lock,
  lock_command
};

Naming naming_of(long number) {
  switch (number) {
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_rt_sigtimedwait:
    case SYS_rt_sigsuspend:
#if defined(__x86_64__)
    case SYS_pause:
#endif
      return Naming::sleep;
    case SYS_futex:
      return Naming::thread;
    case SYS_wait4:
    case SYS_waitid:
      return Naming::child;
    case SYS_read:
    case SYS_pread64:
    case SYS_readv:
    case SYS_preadv:
    case SYS_write:
    case SYS_pwrite64:
    case SYS_writev:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_fstat:
    case SYS_getdents64:
    case SYS_close:
    case SYS_ioctl:
    case SYS_connect:
    case SYS_accept:
    case SYS_accept4:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_sendto:
    case SYS_sendmsg:
      return Naming::descriptor;
    case SYS_ppoll:
#if defined(__x86_64__)
    case SYS_poll:
#endif
      return Naming::poll_list;
    case SYS_pselect6:
#if defined(__x86_64__)
    case SYS_select:
#endif
      return Naming::select_sets;
    case SYS_epoll_pwait:
#if defined(__x86_64__)
    case SYS_epoll_wait:
#endif
      return Naming::epoll_set;
    case SYS_execve:
#if defined(__x86_64__)
    case SYS_open:
    case SYS_stat:
    case SYS_lstat:
    case SYS_access:
    case SYS_readlink:
    case SYS_mkdir:
    case SYS_rename:
    case SYS_unlink:
#endif
      return Naming::path;
#ifdef SYS_statx
    case SYS_statx:
#endif
    case SYS_openat:
    case SYS_newfstatat:
    case SYS_faccessat:
    case SYS_readlinkat:
    case SYS_mkdirat:
    case SYS_renameat:
    case SYS_unlinkat:
      return Naming::path_at;
    case SYS_flock:
      return Naming::lock;
    case SYS_fcntl:
      return Naming::lock_command;
    default:
      return Naming::nothing;
  }
}

std::vector<int> polled_descriptors(int pid, const BlockedCall& call) {
  const std::string list = ProcessMemory(pid).read(
      call.arguments[0], std::min<std::size_t>(call.arguments[1], most_descriptors) * sizeof(pollfd));
  std::vector<int> descriptors;
  for (std::size_t at = 0; at + sizeof(pollfd) <= list.size(); at += sizeof(pollfd)) {
    descriptors.push_back(value_at<pollfd>(list, at).fd);
  }
  return descriptors;
}

std::vector<int> selected_descriptors(int pid, const BlockedCall& call) {
  const std::size_t count = std::min<std::size_t>(static_cast<std::uint32_t>(call.arguments[0]), FD_SETSIZE);
  std::vector<int> descriptors;
  for (const std::uint64_t set : {call.arguments[1], call.arguments[2]}) {
    const std::string bits = ProcessMemory(pid).read(set, (count + 7) / 8);
    for (std::size_t fd = 0; fd < std::min(count, 8 * bits.size()); ++fd) {
      if ((static_cast<std::uint8_t>(bits[fd / 8]) >> fd % 8 & 1) != 0) {
        descriptors.push_back(static_cast<int>(fd));
      }
    }
  }
  return descriptors;
}

std::vector<int> epoll_descriptors(int pid, int epoll) {
  std::vector<int> descriptors;
  for (const auto& line : split(read_proc(pid, fmt::format("fdinfo/{}", epoll)).value_or(""), "\n")) {
    if (line.starts_with("tfd:") && descriptors.size() < most_descriptors) {
      descriptors.push_back(static_cast<int>(keyed_number(line, "tfd:")));
    }
  }
  return descriptors;
}

std::string descriptor_target(int pid, int fd) { return read_proc_link(pid, fmt::format("fd/{}", fd)); }

Wait wait_on_path(int pid, int directory, std::uint64_t address) {
  const std::string path = ProcessMemory(pid).c_string(address);
  const fs::path start =
      directory == AT_FDCWD ? read_proc_link(pid, "cwd") : descriptor_target(pid, directory);
  const std::string whole = (path.empty() ? start : start / path).lexically_normal();
  if (whole.starts_with("/dev/nvidia")) {
    return {WaitKind::driver};
  }
  return is_ordinary_file(whole) ? Wait{WaitKind::file, whole} : Wait{};
}

Wait wait_on_lock(int pid, int fd) {
  const std::string path = descriptor_target(pid, fd);
  return {WaitKind::file_lock, path, holder_of(path, pid)};
}

}  // namespace

bool WaitFinder::is_own_socket(std::uint64_t inode) const {
  const std::string name = fmt::format("socket:[{}]", inode);
  return any_where(own_pids_(), [&](int pid) {
    return any_where(numbered_entries(fmt::format("/proc/{}/fd", pid)),
                     [&](int fd) { return descriptor_target(pid, fd) == name; });
  });
}

Wait WaitFinder::wait_on_socket(int pid, std::uint64_t inode) {
  constexpr int dns_port = 53;
  std::vector<Socket> sockets = sockets_of(pid, "tcp");
  append(sockets, sockets_of(pid, "udp"));
  const Socket* own = first_where(sockets, [&](const Socket& socket) { return socket.inode == inode; });
  if (own == nullptr) {
    return {WaitKind::pipe};
  }
  if (own->remote.port == 0) {
    return {WaitKind::listening, own->local.str()};
  }
  if (own->remote.port == dns_port) {
    return {WaitKind::name_lookup, own->remote.str()};
  }
  const bool on_this_machine =
      own->remote.address == own->local.address || own->remote.address.starts_with("127.");
  const bool within_command =
      on_this_machine && any_where(sockets, [&](const Socket& other) {
        const bool other_end =
            other.local.port == own->remote.port && (other.listening || other.remote.port == own->local.port);
        return other_end && is_own_socket(other.inode);
      });
  return {within_command ? WaitKind::peer : WaitKind::network, own->remote.str()};
}

Wait WaitFinder::wait_on_descriptor(int pid, int fd) {
  const std::string target = descriptor_target(pid, fd);
  if (target.starts_with("socket:[")) {
    const std::uint64_t inode = keyed_number(target, "socket:[");
    const auto [known, is_new] = sockets_.try_emplace(inode);
    if (is_new) {
      known->second = wait_on_socket(pid, inode);
    }
    return known->second;
  }
  if (target.starts_with("/dev/nvidia")) {
    return {WaitKind::driver};
  }
  if (starts_with_any(target, {"/dev/pts/", "/dev/tty"})) {
    return {WaitKind::input, target};
  }
  return is_ordinary_file(target) ? Wait{WaitKind::file, target} : Wait{WaitKind::pipe};
}

/// An event loop also watches pipes and listening sockets, which say less than a connection does.
Wait WaitFinder::wait_on_any(int pid, const std::vector<int>& descriptors) {
  std::vector<Wait> waits;
  waits.reserve(descriptors.size());
  for (const int fd : descriptors) {
    waits.push_back(wait_on_descriptor(pid, fd));
  }
  for (const WaitKind kind : {WaitKind::name_lookup, WaitKind::network, WaitKind::peer, WaitKind::listening,
                              WaitKind::driver, WaitKind::input}) {
    if (const Wait* wait = first_where(waits, [&](const Wait& one) { return one.kind == kind; })) {
      return *wait;
    }
  }
  return {descriptors.empty() ? WaitKind::sleep : WaitKind::pipe};
}

Wait WaitFinder::find(int pid, int tid, const BlockedCall& call) {
  if (call.number < 0) {
    const char state = status_of(pid, fmt::format("task/{}/", tid)).value_or(ProcessStatus()).state;
    if (state == 'T' || state == 't') {
      return {WaitKind::stopped};
    }
    const bool asleep = state == 'D' || state == 'S';
    return {asleep && call.program_counter != 0 ? WaitKind::page_fault : WaitKind::unknown};
  }
  const auto fd = static_cast<int>(call.arguments[0]);
  constexpr std::uint64_t wait_for_open_file_lock = 38;  // F_OFD_SETLKW, which old headers lack
  switch (naming_of(call.number)) {
    case Naming::sleep:
      return {WaitKind::sleep};
    case Naming::thread:
      return {WaitKind::thread};
    case Naming::child:
      return {WaitKind::child};
    case Naming::descriptor:
      return wait_on_descriptor(pid, fd);
    case Naming::poll_list:
      return wait_on_any(pid, polled_descriptors(pid, call));
    case Naming::select_sets:
      return wait_on_any(pid, selected_descriptors(pid, call));
    case Naming::epoll_set:
      return wait_on_any(pid, epoll_descriptors(pid, fd));
    case Naming::path:
      return wait_on_path(pid, AT_FDCWD, call.arguments[0]);
    case Naming::path_at:
      return wait_on_path(pid, fd, call.arguments[1]);
    case Naming::lock:
      return wait_on_lock(pid, fd);
    case Naming::lock_command:
      return call.arguments[1] == F_SETLKW || call.arguments[1] == wait_for_open_file_lock
                 ? wait_on_lock(pid, fd)
                 : Wait{};
    case Naming::nothing:
      break;
  }
  return {};
}

}  // namespace gpuprobe::record

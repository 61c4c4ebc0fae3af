#include "gpuprobe/record/shared_log.hpp"

#include <fcntl.h>
#include <gnu/libc-version.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "gpuprobe/cuda/arch.hpp"
#include "gpuprobe/inject/static_tls.hpp"
#include "gpuprobe/record/tracer_file.hpp"
#include "gpuprobe/util/error.hpp"

namespace gpuprobe::record {
namespace {

/// Memory files need no writable or executable file system, and not even SIGKILL leaves them behind.
Fd create_shared_file(const char* name, const fs::path& folder, std::string& path) {
  if (!folder.empty()) {
    path = folder / name;
    return Fd(::open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0700));
  }
  const Fd memory = make_memory_file(name);
  // Far from the low numbers, so that the path does not lead a surviving daemon to some later process's file.
  constexpr int unusual_descriptor = 211;
  Fd moved(::fcntl(memory.get(), F_DUPFD_CLOEXEC, unusual_descriptor));
  path = fmt::format("/proc/{}/fd/{}", ::getpid(), moved.get());
  return moved;
}

struct stat status_or_zero(const char* path) {
  struct stat status {};
  ::stat(path, &status);
  return status;
}

#if defined(__aarch64__)
/// The glibc that commands get. In a container gpuprobe has brought its own, so it reads the image's.
std::optional<cuda::Version> glibc_of_commands() {
  if (::getauxval(AT_BASE) != 0) {
    return cuda::Version::parse(::gnu_get_libc_version());
  }
  constexpr std::string_view banner = "release version ";
  const std::string loader = read_system_file("/lib/ld-linux-aarch64.so.1").value_or("");
  const std::size_t at = loader.find(banner);
  return at == std::string::npos ? std::nullopt : cuda::Version::parse(loader.substr(at + banner.size(), 4));
}
#endif

}  // namespace

SharedLog::SharedLog(TempDir& scratch) {
#if defined(__aarch64__)
  // These loaders route every call through a trampoline that overwrites register x8 (glibc bug 26643).
  if (glibc_of_commands() < cuda::Version{2, 35}) {
    throw Error(
        "On AArch64, glibc before 2.35 corrupts calls under LD_AUDIT, so the command ran without the "
        "tracer.");
  }
#endif
  const fs::path spare_folder = scratch.make_subdirectory();
  place_tracer(spare_folder);
  create_log(spare_folder);
}

void SharedLog::place_tracer(const fs::path& spare_folder) {
  if (const auto path = install_public_tracer()) {
    tracer_path_ = *path;
    return;
  }
  for (const fs::path& folder : {fs::path(), spare_folder}) {
    tracer_file_ = create_shared_file("gpuprobe-tracer", folder, tracer_path_);
    if (tracer_file_ && write_all(tracer_file_.get(), tracer_library()) && can_load_code_from(tracer_path_)) {
      return;
    }
  }
  throw Error(
      "neither memory files nor the temporary directory allow loading the tracer; set TMPDIR to a directory "
      "that is not mounted noexec");
}

void SharedLog::create_log(const fs::path& spare_folder) {
  for (const fs::path& folder : {fs::path(), spare_folder}) {
    log_file_ = create_shared_file("gpuprobe-log", folder, log_path_);
    if (!Fd(::open(log_path_.c_str(), O_RDWR | O_CLOEXEC))) {
      continue;
    }
    // A full disk would otherwise show as SIGBUS in the traced program.
    const int failure = folder.empty() ? ::ftruncate(log_file_.get(), inject::log_size)
                                       : ::posix_fallocate(log_file_.get(), 0, inject::log_size);
    header_ = failure == 0 ? reinterpret_cast<inject::LogHeader*>(bytes_at(0)) : nullptr;
    if (header_ != nullptr) {
      header_->magic = inject::log_magic;
      header_->pid_namespace = status_or_zero("/proc/self/ns/pid").st_ino;
      header_->proc_device = status_or_zero("/proc/self").st_dev;
      return;
    }
  }
  throw Error("cannot create the tracer's log of {} MiB in memory or in TMPDIR; check `ulimit -f`",
              inject::log_size / MiB);
}

SharedLog::~SharedLog() {
  for (char* window : windows_) {
    if (window != nullptr) {
      ::munmap(window, inject::window_size);
    }
  }
}

char* SharedLog::bytes_at(std::size_t position) const {
  const std::size_t within = position % inject::window_size;
  char*& window = windows_[position / inject::window_size];
  if (window == nullptr) {
    void* memory = ::mmap(nullptr, inject::window_size, PROT_READ | PROT_WRITE, MAP_SHARED, log_file_.get(),
                          static_cast<off_t>(position - within));
    if (memory == MAP_FAILED) {
      missed_window_ = true;
      return nullptr;
    }
    window = static_cast<char*>(memory);
  }
  return window + within;
}

std::string_view SharedLog::view_of(inject::Blob blob) const {
  const bool valid = blob.size != 0 && blob.offset < inject::data_capacity &&
                     blob.offset % inject::window_size + blob.size <= inject::window_size;
  const char* bytes = valid ? bytes_at(inject::data_position(blob.offset)) : nullptr;
  return bytes != nullptr ? std::string_view(bytes, blob.size) : std::string_view();
}

void SharedLog::retire() {
  header_->retired = true;
  // A program whose exec is already under way must still find the tracer.
  constexpr Millis time_for_an_exec(100);
  std::this_thread::sleep_for(time_for_an_exec);
}

EnvironmentChanges SharedLog::environment() const {
  const std::string reserve = fmt::format("{}{}", inject::tls_tunable, inject::usual_tls_reserve);
  return {{"GLIBC_TUNABLES", prepended_to_variable(reserve, "GLIBC_TUNABLES")},
          {inject::library_variable, tracer_path_},
          {"LD_AUDIT", prepended_to_variable(tracer_path_, "LD_AUDIT")},
          {inject::log_variable, log_path_},
          // Under any auditor, valgrind's clean-up of glibc reports frees that the program never made.
          {"VALGRIND_OPTS", "--run-libc-freeres=no " + get_variable("VALGRIND_OPTS").value_or("")}};
}

std::size_t SharedLog::size() const {
  return std::min<std::uint64_t>(header_->records_used, inject::record_capacity);
}

LogEntry SharedLog::at(std::size_t index) const {
  const char* bytes = bytes_at(inject::record_position(index));
  if (bytes == nullptr) {
    return {};
  }
  const auto& record = *reinterpret_cast<const inject::Record*>(bytes);
  LogEntry event{.note = record.note.load(std::memory_order_acquire)};
  const bool is_call = event.note == inject::Note::call || event.note == inject::Note::context;
  const std::uint32_t hook = record.hook;
  if (event.note == inject::Note::none || hook >= inject::hooks.size()) {
    return {};
  }
  const auto since_origin = [&](std::uint64_t time) {
    return std::chrono::duration<double, std::nano>(static_cast<double>(time)) - origin_.time_since_epoch();
  };
  event.hook = is_call ? &inject::hooks[hook] : nullptr;
  event.pid = record.pid;
  event.tid = record.tid;
  event.start = since_origin(record.start);
  if (const std::uint64_t end = record.end; end != 0) {
    event.end = std::max<Millis>(since_origin(end), event.start);
  }
  event.result = static_cast<int>(record.result);
  std::copy(record.values.begin(), record.values.end(), event.values.begin());
  event.registers = record.registers;
  event.text = view_of(record.text);
  event.stack = view_of(record.stack);
  return event;
}

}  // namespace gpuprobe::record

#include "gpuprobe/record/shared_log.hpp"

#include <fcntl.h>
#include <gnu/libc-version.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

#include "gpuprobe/cuda/arch.hpp"
#include "gpuprobe/inject/static_tls.hpp"
#include "gpuprobe/util/error.hpp"

// The build puts the bytes of the tracer library between these.
extern "C" const char gpuprobe_tracer_begin[], gpuprobe_tracer_end[];  // NOLINT(modernize-avoid-c-arrays)

namespace gpuprobe::record {
namespace {

/// Memory files need no writable or executable file system, and not even SIGKILL leaves them behind.
Fd create_shared_file(const char* name, const fs::path& folder, std::string& path) {
  if (!folder.empty()) {
    path = folder / name;
    return Fd(::open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0700));
  }
  constexpr unsigned close_on_exec = 1;
  const Fd memory(static_cast<int>(::syscall(SYS_memfd_create, name, close_on_exec)));
  // Far from the low numbers, so that the path does not lead a surviving daemon to some later process's file.
  constexpr int unusual_descriptor = 211;
  Fd moved(::fcntl(memory.get(), F_DUPFD_CLOEXEC, unusual_descriptor));
  path = fmt::format("/proc/{}/fd/{}", ::getpid(), moved.get());
  return moved;
}

bool can_load_code_from(const std::string& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  void* code = file ? ::mmap(nullptr, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file.get(), 0) : MAP_FAILED;
  return code != MAP_FAILED && ::munmap(code, 1) == 0;
}

}  // namespace

SharedLog::SharedLog(TempDir& scratch) {
#if defined(__aarch64__)
  // These loaders route every call through a trampoline that overwrites register x8 (glibc bug 26643).
  if (cuda::Version::parse(::gnu_get_libc_version()) < cuda::Version{2, 35}) {
    throw Error(
        "On AArch64, glibc before 2.35 corrupts calls under LD_AUDIT, so the command ran without the "
        "tracer.");
  }
#endif
  const std::string_view library(gpuprobe_tracer_begin,
                                 reinterpret_cast<std::uintptr_t>(gpuprobe_tracer_end) -
                                     reinterpret_cast<std::uintptr_t>(gpuprobe_tracer_begin));
  for (const fs::path& folder : {fs::path(), scratch.make_subdirectory()}) {
    tracer_file_ = create_shared_file("gpuprobe-tracer", folder, tracer_path_);
    log_file_ = create_shared_file("gpuprobe-log", folder, log_path_);
    // A full disk would otherwise show as SIGBUS in the traced program.
    const auto sized = [&] {
      return folder.empty() ? ::ftruncate(log_file_.get(), sizeof(inject::Log))
                            : ::posix_fallocate(log_file_.get(), 0, sizeof(inject::Log));
    };
    if (tracer_file_ && log_file_ && write_all(tracer_file_.get(), library) &&
        can_load_code_from(tracer_path_) && sized() == 0) {
      if (void* memory =
              ::mmap(nullptr, sizeof(inject::Log), PROT_READ | PROT_WRITE, MAP_SHARED, log_file_.get(), 0);
          memory != MAP_FAILED) {
        log_ = static_cast<inject::Log*>(memory);
        log_->magic = inject::log_magic;
        return;
      }
      if (errno == ENOMEM) {
        throw Error("the limit on address space (ulimit -v) leaves no room for the tracer's log of {} MiB",
                    sizeof(inject::Log) / MiB);
      }
    }
  }
  throw Error(
      "neither memory files nor the temporary directory allow loading the tracer; set TMPDIR to a directory "
      "that is not mounted noexec");
}

SharedLog::~SharedLog() { ::munmap(log_, sizeof(inject::Log)); }

void SharedLog::retire() {
  log_->retired = true;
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
  return std::min<std::uint64_t>(log_->records_used, inject::record_capacity);
}

LogEntry SharedLog::at(std::size_t index) const {
  const inject::Record& record = log_->records[index];
  LogEntry event{.note = record.note.load(std::memory_order_acquire)};
  const bool is_call = event.note == inject::Note::call || event.note == inject::Note::context;
  const std::uint32_t hook = record.hook;
  if (event.note == inject::Note::none || hook >= inject::hooks.size()) {
    return {};
  }
  const auto since_origin = [&](std::uint64_t time) {
    return std::chrono::duration<double, std::nano>(static_cast<double>(time)) - origin_.time_since_epoch();
  };
  const auto view = [&](inject::Blob blob) {
    return std::uint64_t{blob.offset} + blob.size <= log_->data.size()
               ? std::string_view(log_->data.data() + blob.offset, blob.size)
               : std::string_view();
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
  event.text = view(record.text);
  event.stack = view(record.stack);
  return event;
}

}  // namespace gpuprobe::record

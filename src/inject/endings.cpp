#include "gpuprobe/inject/endings.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>

#include "gpuprobe/inject/mapped_object.hpp"
#include "gpuprobe/inject/polling.hpp"
#include "gpuprobe/inject/printf.hpp"
#include "gpuprobe/inject/program_memory.hpp"
#include "gpuprobe/inject/recorder.hpp"

namespace gpuprobe::inject {
namespace {

/// By hook: the function in libc, and in an older glibc its twin in libpthread.
std::array<std::array<Word, 2>, hooks.size()> real_functions;
int (*format_text)(char*, std::size_t, const char*, va_list) = nullptr;
const char* (*text_of_error)(int) = nullptr;
FILE* standard_output = nullptr;
bool is_python = false;
/// As during a shell's `echo >&2`.
std::atomic<bool> output_goes_to_stderr = false;

bool is_stderr(int fd) { return fd == STDERR_FILENO || (fd == STDOUT_FILENO && output_goes_to_stderr); }
bool is_stderr(const FILE* stream) { return stream != nullptr && is_stderr(stream->_fileno); }

template <std::uint32_t hook, class... Arguments>
auto call_real(Arguments... arguments) {
  return from_word<long(Arguments...)>(real_functions[hook][0])(arguments...);
}

/// A fork must not write to its parent's ring.
std::atomic<Record*> ring_record = nullptr;
std::atomic<const Record*> ring_owner = nullptr;

Record* own_ring() {
  notice_fork();
  if (ring_owner.exchange(&own_process()) != &own_process()) {
    ring_record = nullptr;
    const Blob room = reserve_stack(error_ring_size);
    if (Record* record = room.size != 0 ? new_record() : nullptr) {
      record->text = room;
      publish(*record, Note::error_output);
      ring_record = record;
    }
  }
  return ring_record;
}

bool opens_a_traceback(const char* text, std::size_t size) {
  constexpr std::size_t longest_prefix = 200;
  constexpr const char* opening = "Traceback (most recent";
  for (std::size_t at = 0; at < longest_prefix && at + length_of(opening) <= size; ++at) {
    if (text[at] == 'T' && after_prefix(text + at, opening) != nullptr) {
      return true;
    }
  }
  return false;
}

/// `text` must be readable.
void keep(const char* text, std::size_t size) {
  Record* record = size != 0 ? own_ring() : nullptr;
  if (record == nullptr) {
    return;
  }
  const Word now = monotonic_now();
  if (opens_a_traceback(text, size)) {
    record->values[traceback_delay] = now - record->start + 1;
  }
  const Word position = record->values[error_bytes].fetch_add(size);
  char* ring = bytes_of(record->text);
  for (std::size_t at = size > error_ring_size ? size - error_ring_size : 0; at < size; ++at) {
    ring[(position + at) % error_ring_size] = text[at];
  }
  record->end = now;
}

void keep(const char* text) { keep(text, length_of(text)); }

bool is_readable(const char* text, std::size_t size) {
  constexpr std::size_t smallest_page = 4096;
  ProgramMemory memory;
  for (std::size_t at = 0; at < size; at += smallest_page) {
    if (!memory.is_readable(text + at)) {
      return false;
    }
  }
  return size != 0 && memory.is_readable(text + size - 1);
}

ssize_t traced_write(int fd, const char* text, std::size_t size) {
  constexpr std::size_t shortest_traceback = 80;
  constexpr std::size_t longest_text = 64U << 10U;
  constexpr std::size_t telling_part = 256;
  if (is_stderr(fd)) {
    const std::size_t skipped = size > longest_text ? size - error_ring_size : 0;
    if (is_readable(text + skipped, size - skipped)) {
      keep(text + skipped, size - skipped);
    }
  } else if (is_python && size >= shortest_traceback && size <= longest_text &&
             is_readable(text, size < telling_part ? size : telling_part) && opens_a_traceback(text, size) &&
             is_readable(text, size)) {
    keep(text, size);
    keep("\n");
  }
  return call_real<hook_index("write")>(fd, text, size);
}

long traced_dup2(int from, int to) {
  if (to == STDOUT_FILENO) {
    output_goes_to_stderr = from == STDERR_FILENO;
  }
  return call_real<hook_index("dup2")>(from, to);
}

/// The stdio functions read their arguments themselves, so a bad pointer faults with or without the tracer.
template <std::uint32_t hook>
std::size_t traced_fwrite(const char* text, std::size_t size, std::size_t count, FILE* stream) {
  if (is_stderr(stream)) {
    keep(text, size * count);
  }
  return static_cast<std::size_t>(call_real<hook>(text, size, count, stream));
}

template <std::uint32_t hook>
long traced_fputs(const char* text, FILE* stream) {
  if (is_stderr(stream)) {
    keep(text);
  }
  return call_real<hook>(text, stream);
}

__attribute__((noinline)) void keep_letter(char letter) { keep(&letter, 1); }

template <std::uint32_t hook>
long traced_putc(int letter, FILE* stream) {
  if (is_stderr(stream)) {
    keep_letter(static_cast<char>(letter));
  }
  return call_real<hook>(letter, stream);
}

long traced_putchar(int letter) { return traced_putc<hook_index("putc")>(letter, standard_output); }

/// The inline form of putc ends here, if the stream has no buffer.
long traced_overflow(FILE* stream, int letter) {
  if (letter != EOF && is_stderr(stream)) {
    keep_letter(static_cast<char>(letter));
  }
  return call_real<hook_index("__overflow")>(stream, letter);
}

__attribute__((noinline)) void keep_formatted(const char* format, va_list arguments) {
  std::array<char, 512> text;
  va_list copy;
  va_copy(copy, arguments);
  if (format_text(text.data(), text.size(), format, copy) > 0) {
    keep(text.data());
  }
  va_end(copy);
}

void keep_printed(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  keep_formatted(format, arguments);
  va_end(arguments);
}

void traced_perror(const char* text) {
  if (text != nullptr) {
    keep_printed("%s: %m\n", text);
  }
  call_real<hook_index("perror")>(text);
}

void traced_assert_fail(const char* assertion, const char* file, unsigned line, const char* function) {
  keep_printed("%s:%u: Assertion `%s' failed.\n", file, line, assertion);
  call_real<hook_index("__assert_fail")>(assertion, file, line, function);
}

/// Before the call, since a process may kill itself.
void note_signal(int target, int number) {
  constexpr std::uint32_t most_signals = 1024;
  static std::atomic<std::uint32_t> signals = 0;
  if (Record* record = number != 0 && signals++ < most_signals ? new_record() : nullptr) {
    record->values[0] = to_word(target);
    record->values[1] = to_word(number);
    publish(*record, Note::signal);
  }
}

long traced_kill(int target, int number) {
  note_signal(target, number);
  return call_real<hook_index("kill")>(target, number);
}

long traced_killpg(int group, int number) {
  note_signal(-group, number);
  return call_real<hook_index("killpg")>(group, number);
}

long traced_raise(int number) {
  note_signal(static_cast<int>(system_call(SYS_getpid)), number);
  return call_real<hook_index("raise")>(number);
}

/// Before Linux 6.15, only the parent learns how a process has ended.
template <std::uint32_t hook, class... Rest>
pid_t traced_wait(pid_t child, int* status, int options, Rest... rest) {
  note_child_wait(child, options);
  int own_status = 0;
  int* place = status != nullptr ? status : &own_status;
  const auto ended = static_cast<pid_t>(call_real<hook>(child, place, options, rest...));
  if (Record* record = ended > 0 && (WIFEXITED(*place) || WIFSIGNALED(*place)) ? new_record() : nullptr) {
    record->values[0] = to_word(ended);
    record->values[1] = to_word(*place);
    publish(*record, Note::child_exit);
  }
  return ended;
}

pid_t traced_wait3(int* status, int options, rusage* usage) {
  return traced_wait<hook_index("wait4")>(-1, status, options, usage);
}

pid_t traced_wait_for_any(int* status) { return traced_wait3(status, 0, nullptr); }

bool is_shell() {
  const char* program = own_program();
  const std::size_t length = length_of(program);
  const auto is_named = [&](const char* name) {
    return length >= length_of(name) && after_prefix(program + length - length_of(name), name) != nullptr;
  };
  return is_named("/bash") || is_named("/dash") || is_named("/sh");
}

/// Only a shell writes its errors through standard output, so other programs keep these functions.
Word shell_stand_in_for(std::uint32_t hook) {
  switch (hook) {
    case hook_index("dup2"):
      return to_word(&traced_dup2);
    case hook_index("putchar"):
      return to_word(&traced_putchar);
    case hook_index("printf"):
      return to_word(&traced_printf);
    case hook_index("__printf_chk"):
      return to_word(&traced_printf_chk);
    default:
      return 0;
  }
}

Word stand_in_for(std::uint32_t hook) {
  switch (hook) {
    case hook_index("write"):
      return to_word(&traced_write);
    case hook_index("fwrite"):
      return to_word(&traced_fwrite<hook_index("fwrite")>);
    case hook_index("fwrite_unlocked"):
      return to_word(&traced_fwrite<hook_index("fwrite_unlocked")>);
    case hook_index("fputs"):
      return to_word(&traced_fputs<hook_index("fputs")>);
    case hook_index("fputs_unlocked"):
      return to_word(&traced_fputs<hook_index("fputs_unlocked")>);
    case hook_index("fputc_unlocked"):
      return to_word(&traced_putc<hook_index("fputc_unlocked")>);
    case hook_index("__overflow"):
      return to_word(&traced_overflow);
    case hook_index("error"):
      return to_word(&traced_error);
    case hook_index("fputc"):
      return to_word(&traced_putc<hook_index("fputc")>);
    case hook_index("putc"):
      return to_word(&traced_putc<hook_index("putc")>);
    case hook_index("fprintf"):
      return to_word(&traced_fprintf);
    case hook_index("__fprintf_chk"):
      return to_word(&traced_fprintf_chk);
    case hook_index("vfprintf"):
      return to_word(&traced_vfprintf);
    case hook_index("__vfprintf_chk"):
      return to_word(&traced_vfprintf_chk);
    case hook_index("perror"):
      return to_word(&traced_perror);
    case hook_index("__assert_fail"):
      return to_word(&traced_assert_fail);
    case hook_index("kill"):
      return to_word(&traced_kill);
    case hook_index("killpg"):
      return to_word(&traced_killpg);
    case hook_index("raise"):
      return to_word(&traced_raise);
    case hook_index("waitpid"):
      return to_word(&traced_wait<hook_index("waitpid")>);
    case hook_index("wait4"):
      return to_word(&traced_wait<hook_index("wait4"), rusage*>);
    case hook_index("wait"):
      return to_word(&traced_wait_for_any);
    case hook_index("wait3"):
      return to_word(&traced_wait3);
    default:
      return is_shell() && standard_output != nullptr ? shell_stand_in_for(hook) : 0;
  }
}

}  // namespace

FILE* output_stream() { return standard_output; }

int traced_vfprintf(FILE* stream, const char* format, va_list arguments) {
  if (is_stderr(stream)) {
    keep_formatted(format, arguments);
  }
  return from_word<decltype(traced_vfprintf)>(real_functions[hook_index("vfprintf")][0])(stream, format,
                                                                                         arguments);
}

int traced_vfprintf_chk(FILE* stream, int level, const char* format, va_list arguments) {
  if (is_stderr(stream)) {
    keep_formatted(format, arguments);
  }
  return from_word<decltype(traced_vfprintf_chk)>(real_functions[hook_index("__vfprintf_chk")][0])(
      stream, level, format, arguments);
}

/// `error` has no form that takes a list of arguments, so it gets the finished text.
void traced_verror(int status, int cause, const char* format, va_list arguments) {
  va_list copy;
  va_copy(copy, arguments);
  const std::size_t size = to_word(format_text(nullptr, 0, format, copy)) + 1;
  va_end(copy);
  const long room =
      system_call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const char* message = format;
  if (room > 0) {
    format_text(from_word<char>(to_word(room)), size, format, arguments);
    message = from_word<const char>(to_word(room));
  }
  keep_printed("%s%s%s\n", message, cause != 0 ? ": " : "", cause != 0 ? text_of_error(cause) : "");
  from_word<void(int, int, const char*, ...)>(real_functions[hook_index("error")][0])(status, cause, "%s",
                                                                                      message);
  if (room > 0) {
    system_call(SYS_munmap, room, size);
  }
}

void find_ending_functions(const link_map& libc) {
  const MappedObject exports(libc);
  if (format_text == nullptr) {
    exports.find(format_text, "vsnprintf");
    exports.find(text_of_error, "strerror");
    exports.find(standard_output, "_IO_2_1_stdout_");
  }
  for (std::size_t hook = 0; hook < hooks.size(); ++hook) {
    void (*function)() = nullptr;
    if (explains_endings(hooks[hook].role)) {
      exports.find(function, hooks[hook].name);
    }
    std::array<Word, 2>& known = real_functions[hook];
    known[known[0] == 0 ? 0 : 1] = to_word(function);
  }
}

void look_for_tracebacks() { is_python = true; }

Word ending_stand_in(const Hook& hook, Word real) {
  const auto index = static_cast<std::uint32_t>(&hook - hooks.data());
  const bool is_known = real == real_functions[index][0] || real == real_functions[index][1];
  const Word stand_in =
      is_known && format_text != nullptr && text_of_error != nullptr ? stand_in_for(index) : 0;
  return stand_in != 0 ? stand_in : real;
}

}  // namespace gpuprobe::inject

// The entry points that glibc's loader calls; see rtld-audit(7).
#include <link.h>

#include "gpuprobe/tracer/contexts.hpp"
#include "gpuprobe/tracer/restart.hpp"
#include "gpuprobe/tracer/sampler.hpp"
#include "gpuprobe/tracer/wrappers.hpp"

// The linker defines this at the start of the library.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" __attribute__((visibility("hidden"))) const ElfW(Ehdr) __ehdr_start;

namespace gpuprobe::tracer {
namespace {

/// What the loader's cookie for an object holds.
enum Cookie : std::uintptr_t { other_object, program, driver, libc };

bool tracing = false;
/// The loader holds its lock around what changes these.
Record* loading = nullptr;
/// How far the loader has come. No constructor runs while it maps the program and its libraries.
enum class Stage { auditors, mapping, constructing, running } stage = Stage::auditors;
Invocation first_invocation;
TlsDemand tls_demand;

Cookie cookie_for(const char* path) {
  const char* name = path;
  for (const char* letter = path; *letter != '\0'; ++letter) {
    name = *letter == '/' ? letter + 1 : name;
  }
  if (after_prefix(name, "libcuda.so") != nullptr) {
    return driver;
  }
  if (after_prefix(name, "libc.so") != nullptr || after_prefix(name, "libpthread.so") != nullptr) {
    return libc;
  }
  return *path == '\0' ? program : other_object;
}

void begin_loading() {
  loading = loading != nullptr ? loading : new_record();
  if (loading != nullptr) {
    publish(*loading, Note::loading);
  }
}

void end_loading() {
  if (loading != nullptr) {
    loading->end = monotonic_now();
    loading = nullptr;
  }
}

bool is_wanted(Role role, std::uintptr_t caller, std::uintptr_t definer) {
  if (role <= Role::query) {
    return definer == driver && caller != driver;
  }
  if (role == Role::fork || role == Role::start_thread) {
    return definer == libc && caller != libc && caller != driver;
  }
  return role == Role::compile || role == Role::jit || caller == driver;
}

/// glibc passes the environment to constructors, which spares the tracer a libc of its own.
__attribute__((constructor)) void start_tracing(int /*count*/, char** arguments, char** environment) {
  first_invocation = {arguments, environment};
  for (; environment != nullptr && *environment != nullptr && !tracing; ++environment) {
    const char* value = after_prefix(*environment, log_variable);
    tracing = value != nullptr && *value == '=' && open_log(value + 1);
  }
  if (tracing) {
    note_text(Note::object, {}, to_word(&__ehdr_start));
    begin_loading();
    install_sampler();
    sample_this_thread();
  }
}

}  // namespace
}  // namespace gpuprobe::tracer

using namespace gpuprobe::tracer;  // NOLINT(google-build-using-namespace): the loader looks these up by their
                                   // C names

// The parameters are named for what they hold here, and not as in link.h.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-non-const-parameter)
#pragma GCC visibility push(default)
extern "C" {

/// These callbacks are the same in every version of the interface.
unsigned la_version(unsigned version) { return version; }

unsigned la_objopen(link_map* object, Lmid_t /*space*/, std::uintptr_t* cookie) {
  *cookie = cookie_for(object->l_name);
  if (stage == Stage::auditors && *cookie == program) {
    stage = Stage::mapping;
  }
  if (stage == Stage::mapping) {
    tls_demand.add(*object);
    restart_if_short(tls_demand, first_invocation, tracing);
  }
  if (!tracing) {
    return 0;
  }
  std::array<char, 1024> folder;
  const bool relative = *cookie != program && object->l_name[0] != '/';
  const long length = relative ? system_call(SYS_getcwd, folder.data(), folder.size()) : 0;
  if (*cookie == program) {
    const Blob path = own_process().text;
    note_text(Note::object, {{shared_log().data.data() + path.offset, path.size}}, object->l_addr);
  } else {
    note_text(Note::object,
              {{folder.data(), length > 0 ? static_cast<std::size_t>(length - 1) : 0},
               piece(relative ? "/" : ""),
               piece(object->l_name)},
              object->l_addr);
  }
  if (*cookie == driver) {
    attach_driver(*object);
  }
  return LA_FLG_BINDTO | LA_FLG_BINDFROM;
}

unsigned la_objclose(std::uintptr_t* cookie) {
  if (tracing && *cookie == program) {
    note_text(Note::exit, {});
  }
  return 0;
}

void la_activity(std::uintptr_t* /*cookie*/, unsigned activity) {
  if (stage == Stage::mapping && activity == LA_ACT_CONSISTENT) {
    stage = Stage::constructing;
  } else if (tracing && stage == Stage::running) {
    activity == LA_ACT_ADD ? begin_loading() : end_loading();
  }
}

void la_preinit(std::uintptr_t* /*cookie*/) {
  stage = Stage::running;
  end_loading();
}

std::uintptr_t la_symbind64(Elf64_Sym* symbol, unsigned /*index*/, std::uintptr_t* caller,
                            std::uintptr_t* definer, unsigned* flags, const char* name) {
  *flags |= LA_SYMB_NOPLTENTER | LA_SYMB_NOPLTEXIT;
  const Hook* hook = tracing ? find_hook(name) : nullptr;
  return hook != nullptr && is_wanted(hook->role, *caller, *definer) ? wrap(*hook, symbol->st_value)
                                                                     : symbol->st_value;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-non-const-parameter)

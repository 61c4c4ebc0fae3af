#include "gpuprobe/trace/loader_limits.hpp"

#include <gnu/libc-version.h>

#include "gpuprobe/binary/arch.hpp"
#include "gpuprobe/binary/elf_file.hpp"
#include "gpuprobe/scan/dependencies.hpp"
#include "gpuprobe/util/error.hpp"
#include "gpuprobe/util/process.hpp"

namespace gpuprobe {
namespace {

bool glibc_before(Version version) { return Version::parse(::gnu_get_libc_version()) < version; }

/// Bytes of thread-local storage that a program's libraries need at a fixed place.
std::uint64_t static_tls_of(const fs::path& program) {
  const Strings preloaded = split(get_variable("LD_PRELOAD").value_or(""), " :");
  std::uint64_t bytes = 0;
  for (const auto& path : find_dependencies(program, preloaded).paths) {
    const auto elf = ElfFile::open(path);
    const Elf64_Phdr* tls = elf ? elf->segment(PT_TLS) : nullptr;
    // Only the x86-64 linkers mark such libraries.
    if (elf && tls != nullptr && (elf->machine() != EM_X86_64 || elf->dynamic().static_tls)) {
      bytes += tls->p_memsz + tls->p_align;
    }
  }
  return bytes;
}

/// A launcher's arguments name the program that matters. The shell stands in for a script's interpreter.
std::uint64_t static_tls_of_command(const Strings& command) {
  constexpr std::size_t most_words = 32;
  std::uint64_t most = static_tls_of("/bin/sh");
  for (std::size_t at = 0; at < std::min(command.size(), most_words); ++at) {
    if (const auto program = find_program(command[at])) {
      most = std::max(most, static_tls_of(*program));
    }
  }
  return most;
}

}  // namespace

EnvironmentChanges settings_for_auditing(const Strings& command) {
#if defined(__aarch64__)
  // These loaders route every call through a trampoline that overwrites register x8 (glibc bug 26643).
  if (glibc_before({2, 35})) {
    throw Error(
        "On AArch64, glibc before 2.35 corrupts calls under LD_AUDIT, so the command ran without the "
        "tracer.");
  }
#endif
  // With an auditor, the loader lays out thread-local storage before it has seen the program's libraries, and
  // those such as jemalloc then fail to load. The reserve comes out of each thread's stack, so it is kept
  // small.
  constexpr std::uint64_t fixed_reserve = 1664;
  constexpr std::uint64_t for_unnamed_programs = 4 * KiB;
  const std::uint64_t needed = static_tls_of_command(command);
  if (needed > fixed_reserve && glibc_before({2, 32})) {
    throw Error(
        "The command's libraries need more static thread-local storage than glibc before 2.32 has under "
        "LD_AUDIT, so it ran without the tracer.");
  }
  const std::string reserve = fmt::format("glibc.rtld.optional_static_tls={}", needed + for_unnamed_programs);
  return {{"GLIBC_TUNABLES", prepended_to_variable(reserve, "GLIBC_TUNABLES")}};
}

}  // namespace gpuprobe

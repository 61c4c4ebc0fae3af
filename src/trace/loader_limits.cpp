#include "gpuprobe/trace/loader_limits.hpp"

#include <gnu/libc-version.h>

#include "gpuprobe/cuda/arch.hpp"
#include "gpuprobe/tracer/static_tls.hpp"
#include "gpuprobe/util/error.hpp"

namespace gpuprobe::trace {

EnvironmentChanges settings_for_auditing() {
#if defined(__aarch64__)
  // These loaders route every call through a trampoline that overwrites register x8 (glibc bug 26643).
  if (cuda::Version::parse(::gnu_get_libc_version()) < cuda::Version{2, 35}) {
    throw Error(
        "On AArch64, glibc before 2.35 corrupts calls under LD_AUDIT, so the command ran without the "
        "tracer.");
  }
#endif
  const std::string reserve = fmt::format("{}{}", tracer::tls_tunable, tracer::usual_tls_reserve);
  return {{"GLIBC_TUNABLES", prepended_to_variable(reserve, "GLIBC_TUNABLES")}};
}

}  // namespace gpuprobe::trace

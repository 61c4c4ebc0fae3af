#pragma once

#include "gpuprobe/inject/static_tls.hpp"

namespace gpuprobe::inject {

/// What the process was executed with.
struct Invocation {
  char** arguments = nullptr;
  char** environment = nullptr;
};

/// If the loader is about to fail for want of thread-local storage, executes the program again: with a larger
/// reserve, or without auditors where glibc has no setting for it. None of the program's code may have run.
/// Returns if there is no need, or no way.
void restart_if_short(const TlsDemand& demand, const Invocation& invocation, bool tracing);

}  // namespace gpuprobe::inject

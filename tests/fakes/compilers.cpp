// Built twice: as the driver's PTX compiler, and as NVRTC.
#include "script.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void __cuda_CallJitEntryPoint(long microseconds, const void* /*image*/) {
  fake::sleep_ms(static_cast<double>(microseconds) / 1000);
}
extern "C" int nvrtcCompileProgram(void* /*program*/, int /*count*/, const char* const* /*options*/) {
  return fake::obey("nvrtcCompileProgram");
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

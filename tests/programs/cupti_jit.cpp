// Loaded through CUDA_INJECTION64_PATH, it prints the milliseconds in CUPTI's compile records to stderr at
// exit.
#include <cupti.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace {

double compile_ms = 0;

void give_buffer(std::uint8_t** buffer, std::size_t* size, std::size_t* most_records) {
  *size = std::size_t{1} << 20U;
  *buffer = static_cast<std::uint8_t*>(std::malloc(*size));
  *most_records = 0;
}

void take_buffer(CUcontext /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer, std::size_t /*size*/,
                 std::size_t used) {
  for (CUpti_Activity* record = nullptr;
       cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) {
    const auto* jit = reinterpret_cast<const CUpti_ActivityJit2*>(record);
    if (record->kind == CUPTI_ACTIVITY_KIND_JIT &&
        jit->jitOperationType == CUPTI_ACTIVITY_JIT_OPERATION_COMPILE) {
      compile_ms += static_cast<double>(jit->end - jit->start) / 1e6;
    }
  }
  std::free(buffer);
}

}  // namespace

extern "C" int
InitializeInjection() {  // NOLINT(readability-identifier-naming): the driver looks for this name
  cuptiActivityRegisterCallbacks(give_buffer, take_buffer);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_JIT);
  std::atexit([] {
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    std::fprintf(stderr, "cupti_compile_ms %f\n", compile_ms);
  });
  return 1;
}

#include "gpuprobe/trace/run.hpp"

#include <sys/resource.h>

#include "gpuprobe/host/jit_cache.hpp"
#include "gpuprobe/trace/analysis.hpp"
#include "gpuprobe/trace/signal_relay.hpp"

namespace gpuprobe::trace {
namespace {

/// Each of these gets an empty directory under --cold.
constexpr std::array cache_variables{"CUDA_CACHE_PATH",           "CUPY_CACHE_DIR",
                                     "TRITON_CACHE_DIR",          "TORCHINDUCTOR_CACHE_DIR",
                                     "PYTORCH_KERNEL_CACHE_PATH", "TORCH_EXTENSIONS_DIR",
                                     "NUMBA_CACHE_DIR",           "PYCUDA_CACHE_DIR",
                                     "WARP_CACHE_PATH",           "VLLM_CACHE_ROOT",
                                     "FLASHINFER_WORKSPACE_BASE", "OPTIX_CACHE_PATH"};

EnvironmentChanges cold_caches(TempDir& scratch) {
  EnvironmentChanges changes;
  for (const char* name : cache_variables) {
    changes[name] = scratch.make_subdirectory();
  }
  // JAX keeps nothing unless it is told where to.
  if (get_variable("JAX_COMPILATION_CACHE_DIR")) {
    changes["JAX_COMPILATION_CACHE_DIR"] = scratch.make_subdirectory();
  }
  return changes;
}

}  // namespace

void trace_command(report::Report& report, const RunOptions& options) {
  TempDir scratch;
  const SignalRelay relay;
  const EnvironmentChanges environment = options.cold ? cold_caches(scratch) : EnvironmentChanges();
  const auto own_cache = get_variable("CUDA_CACHE_PATH");
  report::Run run{options.command, options.cold};
  LoadedCode code;
  do {
    const Recording recording(options.command, environment, options.until, options.sampling, scratch);
    run.starts.push_back(analyse_recording(recording, code, report));
  } while (std::ssize(run.starts) < options.repeat && run.starts.back().exit_status == 0 &&
           !SignalRelay::interrupted());
  report.run = std::move(run);
  // The report describes the cache that a start without gpuprobe would use.
  if (options.cold &&
      get_variable(report.environment, "CUDA_CACHE_PATH") == environment.at("CUDA_CACHE_PATH")) {
    report.environment = changed(report.environment, {{"CUDA_CACHE_PATH", own_cache}});
  }

  std::sort(report.gpus.begin(), report.gpus.end(),
            [](const report::Gpu& a, const report::Gpu& b) { return a.index < b.index; });
}

}  // namespace gpuprobe::trace

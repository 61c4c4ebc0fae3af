#include "gpuprobe/cuda/settings.hpp"

#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::cuda {

std::span<const SettingInfo> start_settings() {
  using enum SettingId;
  static const std::vector<SettingInfo> table{
      {.id = vllm_fork,
       .framework = FrameworkId::vllm,
       .label = "forked workers",
       .removes = "importing again in spawned processes",
       .variable = "VLLM_WORKER_MULTIPROC_METHOD",
       .value = "fork"},
      {.id = vllm_startup_plan,
       .framework = FrameworkId::vllm,
       .label = "saved memory profile",
       .removes = "measuring GPU memory",
       .variable = "VLLM_ENABLE_STARTUP_PLAN",
       .value = "1",
       .cost = "vLLM ignores a new --gpu-memory-utilization until you delete startup_plan from its cache",
       .kept_in = CacheId::vllm,
       .since = Version{0, 26}},
      {.id = vllm_eager,
       .framework = FrameworkId::vllm,
       .label = "eager mode",
       .removes = "torch.compile and CUDA graph capture",
       .arguments = {"--enforce-eager"},
       .cost = "throughput falls, and each token takes longer"},
      {.id = sglang_no_graphs,
       .framework = FrameworkId::sglang,
       .label = "no CUDA graphs",
       .removes = "CUDA graph capture",
       .arguments = {"--disable-decode-cuda-graph", "--disable-prefill-cuda-graph"},
       .cost = "throughput falls, and each token takes longer",
       .since = Version{1, 0}},
      {.id = sglang_no_warmup,
       .framework = FrameworkId::sglang,
       .label = "no warm-up request",
       .removes = "the warm-up request",
       .arguments = {"--skip-server-warmup"},
       .cost = "the first request is slow, and a broken model shows only then"},
      {.id = gc_threshold,
       .framework = FrameworkId::python,
       .label = "fewer garbage collections",
       .removes = "garbage collection during imports",
       .python_line = "import gc; gc.set_threshold(100_000)",
       .cost = "objects in reference cycles, and their GPU memory, are freed later"},
  };
  return table;
}

const SettingInfo& setting_info(SettingId id) { return start_settings()[static_cast<std::size_t>(id)]; }

std::string setting_text(const SettingInfo& setting) {
  if (!setting.variable.empty()) {
    return fmt::format("{}={}", setting.variable, setting.value);
  }
  return setting.arguments.empty() ? std::string(setting.python_line)
                                   : join(Strings(setting.arguments.begin(), setting.arguments.end()), " ");
}

bool is_remedy_variable(const std::string& name) {
  static const Strings general{"PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX", "HF_HUB_OFFLINE",
                               "OMP_NUM_THREADS"};
  return includes(general, name) || is_cache_variable(name) ||
         any_where(start_settings(), [&](const SettingInfo& setting) { return setting.variable == name; });
}

}  // namespace gpuprobe::cuda

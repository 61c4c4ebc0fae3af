#include "gpuprobe/cuda/caches.hpp"

#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::cuda {
namespace {

/// The variables in default directories, each with what stands for it when it is not set.
constexpr auto directory_variables = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"TMPDIR", "/tmp"}, {"XDG_CACHE_HOME", "~/.cache"}, {"TRITON_HOME", "~"}});

}  // namespace

std::span<const CacheInfo> framework_caches() {
  using enum CacheId;
  using enum Nesting;
  static const std::vector<CacheInfo> table{
      {.id = inductor,
       .name = "Inductor",
       .variable = "TORCHINDUCTOR_CACHE_DIR",
       .default_directory = "$TMPDIR/torchinductor_$USER",
       .package = "torch/_inductor",
       .entry_mark = "/fxgraph/",
       .holds = {{triton, late}}},
      {.id = triton,
       .name = "Triton",
       .variable = "TRITON_CACHE_DIR",
       .default_directory = "$TRITON_HOME/.triton/cache",
       .package = "triton",
       .entry_mark = ".cubin",
       .settings = {"TRITON_CACHE_AUTOTUNING=1"}},
      {.id = jax,
       .name = "JAX",
       .variable = "JAX_COMPILATION_CACHE_DIR",
       .package = "jax",
       .entry_mark = "-cache",
       .settings = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0"},
       .off_by_default = true,
       .shared_by_nodes = true},
      {cupy, "CuPy", "CUPY_CACHE_DIR", "~/.cupy/kernel_cache", "cupy", ""},
      {.id = numba,
       .name = "Numba",
       .variable = "NUMBA_CACHE_DIR",
       .package = "numba",
       .entry_mark = ".nbc",
       .switch_in_code = "cache=True"},
      {torch_extensions, "torch extensions", "TORCH_EXTENSIONS_DIR", "$XDG_CACHE_HOME/torch_extensions",
       "torch/utils/cpp_extension.py", ".so"},
      {torch_kernels, "PyTorch kernels", "PYTORCH_KERNEL_CACHE_PATH", "$XDG_CACHE_HOME/torch/kernels",
       "torch", ""},
      {.id = vllm,
       .name = "vLLM",
       .variable = "VLLM_CACHE_ROOT",
       .default_directory = "$XDG_CACHE_HOME/vllm",
       .package = "vllm",
       .holds = {{inductor, always}, {triton, late}, {deep_gemm, unless_set}},
       // compile_factors in its envs.py hashes the defaults of VLLM_CONFIG_ROOT and VLLM_XLA_CACHE_PATH,
       // which 0.36 leaves out. No recipe pins them, since the first holds the user's do_not_track file.
       .key = "the model, most options and VLLM_* variables, and in vLLM 0.26 the path of HOME"},
      {.id = sglang,
       .name = "SGLang",
       .variable = "SGLANG_CACHE_DIR",
       .default_directory = "~/.cache/sglang",
       .package = "sglang",
       .holds = {{inductor, unless_set},
                 {triton, unless_set},
                 {flashinfer, unless_set},
                 {deep_gemm, always},
                 {tilelang, unless_set},
                 {driver, unless_set}}},
      {flashinfer, "FlashInfer", "FLASHINFER_WORKSPACE_BASE", "~/.cache/flashinfer", "flashinfer", ".so"},
      {deep_gemm, "DeepGEMM", "DG_JIT_CACHE_DIR", "~/.deep_gemm", "deep_gemm", ""},
      {pycuda, "PyCUDA", "PYCUDA_CACHE_DIR", "$XDG_CACHE_HOME/pycuda", "pycuda", ""},
      {warp, "Warp", "WARP_CACHE_PATH", "$XDG_CACHE_HOME/warp", "warp", ""},
      {tilelang, "TileLang", "TILELANG_CACHE_DIR", "~/.tilelang/cache", "tilelang", ""},
      {cuda_tile, "CUDA Tile", "CUDA_TILE_CACHE_DIR", "$XDG_CACHE_HOME/cutile-python", "cuda/tile", ""},
      {cudf, "cuDF", "LIBCUDF_KERNEL_CACHE_PATH", "~/.cache/libcudf", "cudf", ""},
      {optix, "OptiX", "OPTIX_CACHE_PATH", "", "optix", ""},
      {cute_dsl, "CuTe DSL", "CUTE_DSL_CACHE_DIR", "$TMPDIR/$USER/cutlass_python_cache", "cutlass", ""},
      // SGLANG_CACHE_DIR does not move this one.
      {sglang_kernels, "SGLang kernels", "SGLANG_JIT_CACHE_DIR", "~/.cache/sglang/jit", "sglang/kernels/jit",
       ".so"},
      {driver, "CUDA", "CUDA_CACHE_PATH", "~/.nv/ComputeCache", "", ""},
  };
  return table;
}

const CacheInfo& cache_info(CacheId id) { return framework_caches()[static_cast<std::size_t>(id)]; }

std::string folder_name(std::string_view cache_name) { return replace_all(lower(cache_name), " ", "-"); }

std::string volume_setting(const CacheInfo& cache) {
  return fmt::format("{}=/cache/{}", cache.variable, folder_name(cache.name));
}

std::optional<std::string> cache_location(const CacheInfo& cache, const Environment& environment,
                                          const std::string& user) {
  const auto setting = [&](std::string_view name, std::string_view otherwise) {
    const std::string value = get_variable(environment, std::string(name)).value_or("");
    return value.empty() ? std::string(otherwise) : value;
  };
  std::string directory = setting(cache.variable, "");
  if (directory.empty()) {
    directory = replace_all(cache.default_directory, "$USER", setting("LOGNAME", setting("USER", user)));
    for (const auto& [name, otherwise] : directory_variables) {
      directory = replace_all(directory, fmt::format("${}", name), setting(name, otherwise));
    }
  }
  if (directory.starts_with("~/")) {
    const std::string home = setting("HOME", "");
    directory = home.empty() ? "" : home + directory.substr(1);
  }
  return directory.empty() ? std::nullopt : std::optional(directory);
}

bool is_default_location(const CacheInfo& cache, const std::string& directory, Environment environment) {
  const std::string any_user = "$USER";
  for (const std::string_view name :
       {cache.variable, std::string_view("USER"), std::string_view("LOGNAME")}) {
    environment.erase(std::string(name));
  }
  const auto usual = cache_location(cache, environment, any_user);
  if (!usual) {
    return false;
  }
  const std::size_t user = usual->find(any_user);
  if (user == std::string::npos) {
    return directory == *usual;
  }
  return directory.starts_with(usual->substr(0, user)) &&
         directory.ends_with(usual->substr(user + any_user.size()));
}

EnvironmentChanges kept_downloads(const Environment& environment) {
  const std::string variable = "FLASHINFER_CUBIN_DIR";
  const auto workspace = get_variable(environment, std::string(cache_info(CacheId::flashinfer).variable));
  const auto base = workspace ? workspace : get_variable(environment, "HOME");
  if (!base || environment.contains(variable)) {
    return {};
  }
  return {{variable, *base + "/.cache/flashinfer/cubins"}};
}

bool is_cache_variable(std::string_view name) {
  const auto is_assigned_by = [&](std::string_view setting) {
    return setting.substr(0, setting.find('=')) == name;
  };
  return any_where(directory_variables, [&](const auto& variable) { return variable.first == name; }) ||
         any_where(framework_caches(), [&](const CacheInfo& cache) {
           return cache.variable == name || any_where(cache.settings, is_assigned_by);
         });
}

}  // namespace gpuprobe::cuda

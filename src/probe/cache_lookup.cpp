#include "gpuprobe/probe/cache_lookup.hpp"

#include "gpuprobe/cuda/variables.hpp"
#include "gpuprobe/host/jit_cache.hpp"
#include "gpuprobe/util/atomic_write.hpp"

namespace gpuprobe::probe {
namespace {

/// The driver opens its compiler only on a cache miss. Empty files under the compiler's names turn every miss
/// into a quick error.
PoolResult look_up_without_compiler(WorkerLauncher& launcher, const SelectedGpu& gpu,
                                    const std::vector<ModuleJob*>& jobs, const fs::path& directory,
                                    const report::Driver& driver) {
  const fs::path decoys = launcher.scratch_directory();
  const auto full_version =
      driver.library && driver.library->version ? driver.library->version : driver.kernel_module_version;
  for (const auto& version : {std::string("1"), full_version.value_or("1")}) {
    write_atomically(decoys / ("libnvidia-ptxjitcompiler.so." + version), "");
  }
  PoolOptions options{.environment = {{"CUDA_CACHE_PATH", directory.string()},
                                      {"LD_LIBRARY_PATH", prepended_to_variable(decoys, "LD_LIBRARY_PATH")}},
                      .workers = 1};
  options.look_up = [](const worker::Event& event) {
    if (event.compiler_used) {
      return LookUp::slow_miss;  // the empty files did not hide the compiler
    }
    return event.failure && event.failure->code == cuda::ErrorCode::jit_compiler_not_found ? LookUp::miss
                                                                                           : LookUp::done;
  };
  return load_modules(launcher, gpu, jobs, options);
}

/// Relocatable modules need the compiler's linker even on a hit. They are loaded against a private cache of
/// links to the real entries, in which a miss leaves a new one. That is a hit after all if the real cache has
/// its name, as happens where this user may not list the cache.
PoolResult look_up_in_mirror(WorkerLauncher& launcher, const SelectedGpu& gpu,
                             const std::vector<ModuleJob*>& jobs, const fs::path& directory) {
  const fs::path mirror = launcher.scratch_directory();
  fs::copy_file(directory / "index", mirror / "index");
  for (const auto& [name, size] : host::cache_entries(directory)) {
    if (host::cache_offers(directory, name)) {
      fs::create_directories((mirror / name).parent_path());
      fs::create_symlink(fs::absolute(directory / name), mirror / name);
    }
  }
  // With the largest limit, no entry is evicted or refused.
  PoolOptions options{.environment = cuda::using_cache(mirror), .workers = 1};
  options.look_up = [&](const worker::Event& /*event*/) {
    const host::CacheEntries entries = host::cache_entries(mirror);
    const auto is_real = [&](const auto& entry) { return host::cache_offers(directory, entry.first); };
    return std::all_of(entries.begin(), entries.end(), is_real) ? LookUp::done : LookUp::slow_miss;
  };
  return load_modules(launcher, gpu, jobs, options);
}

}  // namespace

Failures look_up_modules(WorkerLauncher& launcher, const SelectedGpu& gpu,
                         const std::vector<ModuleJob*>& jobs, const fs::path& directory,
                         const report::Driver& driver) {
  std::vector<ModuleJob*> whole;
  std::vector<ModuleJob*> relocatable;
  // Smallest first, since a miss may have to be compiled before it shows.
  for (auto job = jobs.rbegin(); job != jobs.rend(); ++job) {
    if ((*job)->source.relocatable) {
      relocatable.push_back(*job);
    } else {
      whole.push_back(*job);
    }
  }
  Failures failures;
  add_failure(failures, gpu, look_up_without_compiler(launcher, gpu, whole, directory, driver).failure);
  if (!relocatable.empty() && path_exists(directory / "index")) {
    add_failure(failures, gpu, look_up_in_mirror(launcher, gpu, relocatable, directory).failure);
  }
  return failures;
}

}  // namespace gpuprobe::probe

#include "gpuprobe/probe/cache_lookup.hpp"

#include "gpuprobe/cuda/variables.hpp"
#include "gpuprobe/host/jit_cache.hpp"
#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/util/atomic_write.hpp"

namespace gpuprobe::probe {
namespace {

/// The driver opens its compiler only on a cache miss. Empty files under the compiler's names turn every miss
/// into a quick error.
void look_up_without_compiler(Bench& bench, const Seat& seat, const std::vector<ModuleJob*>& jobs,
                              const fs::path& directory) {
  const fs::path decoys = bench.scratch_directory();
  for (const auto& version : {std::string("1"), report::driver_version(bench.report()).value_or("1")}) {
    write_atomically(decoys / ("libnvidia-ptxjitcompiler.so." + version), "");
  }
  PoolOptions options{.environment = {{"CUDA_CACHE_PATH", directory.string()},
                                      {"LD_LIBRARY_PATH", prepended_to_variable(decoys, "LD_LIBRARY_PATH")}},
                      .workers = 1};
  options.look_up = [](const worker::Event& event) {
    if (event.compiler_used) {
      return LookUp::slow_miss;  // it could not be hidden
    }
    return event.failure && event.failure->code == cuda::ErrorCode::jit_compiler_not_found ? LookUp::miss
                                                                                           : LookUp::done;
  };
  load_modules(bench, seat, jobs, options);
}

/// Relocatable modules need the compiler's linker even on a hit. They are loaded against a private cache of
/// links to the real entries, in which a miss leaves a new one. That is a hit after all if the real cache has
/// its name, as happens where this user may not list the cache.
void look_up_in_mirror(Bench& bench, const Seat& seat, const std::vector<ModuleJob*>& jobs,
                       const fs::path& directory) {
  const fs::path mirror = bench.scratch_directory();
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
  load_modules(bench, seat, jobs, options);
}

}  // namespace

void look_up_modules(Bench& bench, const Seat& seat, const std::vector<ModuleJob*>& jobs,
                     const fs::path& directory) {
  std::vector<ModuleJob*> whole;
  std::vector<ModuleJob*> relocatable;
  // Smallest first, since a miss may have to be compiled before it shows.
  for (auto job = jobs.rbegin(); job != jobs.rend(); ++job) {
    ((*job)->source.relocatable ? relocatable : whole).push_back(*job);
  }
  look_up_without_compiler(bench, seat, whole, directory);
  if (!relocatable.empty() && path_exists(directory / "index")) {
    look_up_in_mirror(bench, seat, relocatable, directory);
  }
}

}  // namespace gpuprobe::probe

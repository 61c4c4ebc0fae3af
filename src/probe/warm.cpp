#include "gpuprobe/probe/warm.hpp"

#include <set>

#include "gpuprobe/cuda/variables.hpp"
#include "gpuprobe/host/jit_cache.hpp"
#include "gpuprobe/host/shared_cache.hpp"
#include "gpuprobe/probe/cache_lookup.hpp"
#include "gpuprobe/probe/file_jit.hpp"
#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/scan/estimate.hpp"
#include "gpuprobe/util/escape.hpp"

namespace gpuprobe::probe {
namespace {

using State = report::WarmModule::State;

/// One GPU model's modules. `modules` runs parallel to the plan's jobs.
struct ModelWork {
  Seat seat;
  ModulePlan plan;
  std::vector<report::WarmModule> modules;
};

Strings settings_for(const fs::path& cache) {
  return {"export CUDA_CACHE_PATH=" + shell_quote(fs::absolute(cache).lexically_normal().string())};
}

class Warmer {
 public:
  Warmer(Bench& bench, const WarmOptions& options, report::Warm& warm)
      : bench_(bench), options_(options), warm_(warm) {
    if (options.cache) {
      environment_["CUDA_CACHE_PATH"] = fs::absolute(*options.cache).lexically_normal().string();
      warm.settings = settings_for(*options.cache);
    }
    cache_ = describe_cache(changed(current_environment(), environment_));
    bench.report().cache = cache_;
  }

  void run(const std::vector<scan::FoundFile>& files) {
    for (const Seat& seat : bench_.seats_by_model()) {
      plan(seat, files);
    }
    if (usable() && path_exists(directory() / "index")) {
      for_each_model(&Warmer::look_up);
    }
    estimate();
    const bool wanted = missing_bytes() != 0;
    warm_.refused = options_.mode != report::Warm::Mode::check && wanted && !(usable() && fits());
    if (options_.mode == report::Warm::Mode::fill && !warm_.refused) {
      fill(wanted);
    }
    for (ModelWork& work : models_) {
      warm_.modules.insert(warm_.modules.end(), work.modules.begin(), work.modules.end());
    }
    warm_.cache_bytes_after = cache_.path ? host::cache_size(directory()) : std::nullopt;
  }

 private:
  [[nodiscard]] bool usable() const { return cache_.path && !cache_.disabled && !cache_.unwritable; }
  [[nodiscard]] fs::path directory() const { return cache_.path.value_or(""); }

  /// A full cache drops its oldest entries, which would undo an earlier warm-up.
  [[nodiscard]] bool fits() const {
    return cache_.used_bytes.value_or(0) + warm_.needed_bytes <= cache_.max_bytes;
  }

  [[nodiscard]] bool has_relocatable_code() const {
    return std::any_of(models_.begin(), models_.end(), [](const ModelWork& work) {
      return first_where(work.plan.jobs, [](const ModuleJob& job) { return job.source.relocatable; }) !=
             nullptr;
    });
  }

  void for_each_model(void (Warmer::*step)(ModelWork&)) {
    for (ModelWork& work : models_) {
      (this->*step)(work);
    }
  }

  void plan(const Seat& seat, const std::vector<scan::FoundFile>& files) {
    ModelWork& work =
        models_.emplace_back(ModelWork{seat, plan_modules(files, bench_.conditions(seat), binary::Fit::jit)});
    warm_.duplicates += work.plan.duplicates;
    for (const ModuleJob& job : work.plan.jobs) {
      work.modules.push_back({.file = files[job.files.front()].path,
                              .offset = job.source.offset,
                              .gpu = seat.index,
                              .ptx_bytes = job.ptx_bytes});
    }
  }

  [[nodiscard]] std::uint64_t missing_bytes() const {
    std::uint64_t bytes = 0;
    for (const ModelWork& work : models_) {
      for (const report::WarmModule& module : work.modules) {
        bytes += module.state == State::missing ? module.ptx_bytes : 0;
      }
    }
    return bytes;
  }

  void estimate() {
    warm_.jobs = 1;
    warm_.needed_bytes = scan::estimate_cache_bytes(missing_bytes());
    Millis longest{};
    for (ModelWork& work : models_) {
      warm_.jobs = std::max(warm_.jobs, most_workers(missing_jobs(work), options_.jobs));
      if (const auto* largest = first_where(work.modules, [](const report::WarmModule& module) {
            return module.state == State::missing;
          })) {
        longest += scan::estimate_jit(largest->ptx_bytes).time;
      }
    }
    warm_.expected = std::max(longest, scan::estimate_jit(missing_bytes()).time / warm_.jobs);
  }

  /// The jobs of the modules that are missing, with no result yet.
  static std::vector<ModuleJob*> missing_jobs(ModelWork& work) {
    std::vector<ModuleJob*> jobs;
    for (std::size_t at = 0; at < work.modules.size(); ++at) {
      work.plan.jobs[at].time.reset();
      work.plan.jobs[at].failure.reset();
      if (work.modules[at].state == State::missing) {
        jobs.push_back(&work.plan.jobs[at]);
      }
    }
    return jobs;
  }

  /// Records the failures, and passes each module that loaded to `loaded`.
  template <class Loaded>
  void take_results(ModelWork& work, Loaded loaded) {
    for (std::size_t at = 0; at < work.modules.size(); ++at) {
      report::WarmModule& module = work.modules[at];
      if (auto failure = work.plan.jobs[at].failure) {
        module.state = State::failed;
        failure->file = module.file;
        failure->detail += fmt::format(", for the module at byte {}", module.offset);
        bench_.record(work.seat, *failure);
      } else if (const auto time = work.plan.jobs[at].time) {
        loaded(module, *time);
      }
    }
  }

  void look_up(ModelWork& work) {
    for (report::WarmModule& module : work.modules) {
      module.state = module.state == State::failed ? State::failed : State::missing;
    }
    look_up_modules(bench_, work.seat, missing_jobs(work), directory());
    take_results(work, [](report::WarmModule& module, Millis time) {
      module.state = module.compile ? State::compiled : State::cached;
      module.load = time;
    });
  }

  void compile(ModelWork& work) {
    const int workers = load_modules(bench_, work.seat, missing_jobs(work),
                                     {.environment = environment_, .workers = options_.jobs});
    take_results(work, [](report::WarmModule& module, Millis time) { module.compile = time; });
    warm_.jobs = std::max(warm_.jobs, workers);
  }

  void fill(bool wanted) {
    if (wanted) {
      host::make_cache_directory(directory(), options_.shared);
      warm_.jobs = 0;
      for_each_model(&Warmer::compile);
      for_each_model(&Warmer::look_up);
    }
    if (options_.shared && cache_.path && path_exists(directory() / "index")) {
      warm_.shared = true;
      warm_.sharing_obstacle = host::share_cache(directory(), has_relocatable_code());
      warm_.settings = settings_for(directory());
    }
  }

  Bench& bench_;
  const WarmOptions& options_;
  report::Warm& warm_;
  EnvironmentChanges environment_;
  report::JitCache cache_;
  std::vector<ModelWork> models_;
};

}  // namespace

void warm_cache(Bench& bench, const std::vector<scan::FoundFile>& files, const WarmOptions& options) {
  Warmer warmer(bench, options, bench.report().warm.emplace(report::Warm{.mode = options.mode}));
  bench.discover();
  judge_for_gpus(bench, files);
  warmer.run(files);
}

}  // namespace gpuprobe::probe

#include "gpuprobe/trials/remedies.hpp"

#include "gpuprobe/cuda/variables.hpp"
#include "gpuprobe/trials/cache_remedies.hpp"
#include "gpuprobe/trials/thresholds.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::trials {
namespace {

using report::CauseKind;
using report::StartRemedy;

auto time_in(std::vector<CauseKind> kinds) {
  return [kinds = std::move(kinds)](const report::Start& start) {
    Millis time{};
    for (const CauseKind kind : kinds) {
      time += time_of_kind(start.profile.value(), kind);
    }
    return time;
  };
}

Millis source_compilation_time(const report::Start& start) {
  return start.profile.value().source_compilation;
}

Millis hub_time(const report::Start& start) {
  Millis time{};
  for (const report::LongWait& wait : start.profile.value().waits) {
    time += wait.hugging_face ? wait.time : Millis{};
  }
  return time;
}

Millis throttled_time(const report::Start& start) {
  return start.limits.throttling ? start.limits.throttling->time : Millis{};
}

/// As the hub's client reads its variables.
bool hub_is_offline(const Environment& environment) {
  std::string value = get_variable(environment, "HF_HUB_OFFLINE").value_or("");
  if (value.empty()) {
    value = get_variable(environment, "TRANSFORMERS_OFFLINE").value_or("");
  }
  return includes(Strings{"1", "on", "yes", "true"}, lower(value));
}

class RemedyPicker {
 public:
  explicit RemedyPicker(const Baseline& baseline)
      : baseline_(baseline),
        profile_(baseline.start.profile.value()),
        least_(least_saving(baseline.start.explained())) {}

  std::vector<Remedy> pick() {
    for (Remedy& remedy : cache_remedies(baseline_)) {
      add(std::move(remedy));
    }
    add_bytecode();
    for (const report::SettingRemedy& setting : profile_.remedies) {
      add_setting(setting);
    }
    add_hub_offline();
    add_lazy_loading();
    add_one_gpu();
    add_thread_pools();
    std::stable_sort(remedies_.begin(), remedies_.end(),
                     [](const Remedy& a, const Remedy& b) { return a.at_most > b.at_most; });
    return std::move(remedies_);
  }

 private:
  void add(Remedy remedy) {
    remedy.at_most = remedy.time_of_cause(baseline_.start);
    if (remedy.at_most <= Millis{}) {
      return;
    }
    if (!remedy.skipped && remedy.at_most < least_) {
      remedy.skipped = "it could save at most " + format_duration(remedy.at_most);
    }
    remedies_.push_back(std::move(remedy));
  }

  void add_bytecode() {
    const auto importers = std::count_if(profile_.lanes.begin(), profile_.lanes.end(),
                                         [&](const report::Lane& lane) { return lane.imports >= least_; });
    std::string caveat;
    if (importers > 1 && baseline_.writes_no_bytecode &&
        !baseline_.environment.contains(no_bytecode_variable)) {
      caveat =
          "The saving of bytecode is an upper bound. The baseline may write none, so each of its processes "
          "compiles for itself; where Python can write, later processes use what the first one compiled.";
    }
    add({.kind = StartRemedy::bytecode,
         .label = "bytecode",
         .time_of_cause = source_compilation_time,
         .folders = {{bytecode_prefix_variable, bytecode_folder}},
         .settings = {{no_bytecode_variable, std::nullopt}},
         .needs_filling = true,
         .caveat = caveat});
  }

  /// One of those that plain `run` prints.
  void add_setting(const report::SettingRemedy& found) {
    const cuda::SettingInfo& setting = cuda::setting_info(found.id.known().value());
    const auto time_of_cause = [id = setting.id](const report::Start& start) {
      return time_bearing_on(start.profile.value(), id);
    };
    Remedy remedy{.kind = StartRemedy::setting,
                  .label = std::string(setting.label),
                  .time_of_cause = time_of_cause,
                  .arguments = {setting.arguments.begin(), setting.arguments.end()},
                  .skipped = found.skipped};
    if (!setting.variable.empty()) {
      remedy.settings[std::string(setting.variable)] = setting.value;
    }
    if (!setting.python_line.empty()) {
      remedy.python_lines.emplace_back(setting.python_line);
    }
    if (!setting.cost.empty()) {
      remedy.price = setting.cost;
    }
    if (setting.kept_in) {
      remedy.folders = {kept_folder(cuda::cache_info(*setting.kept_in), baseline_.caches)};
      remedy.needs_filling = true;
    }
    add(std::move(remedy));
  }

  void add_hub_offline() {
    Remedy remedy{.kind = StartRemedy::hub_offline,
                  .label = "Hugging Face offline",
                  .time_of_cause = hub_time,
                  .settings = {{"HF_HUB_OFFLINE", "1"}}};
    if (hub_is_offline(baseline_.environment)) {
      remedy.skipped = "it is set already";
    }
    add(std::move(remedy));
  }

  void add_lazy_loading() {
    Remedy remedy{.kind = StartRemedy::lazy_loading,
                  .label = "lazy loading",
                  .time_of_cause = time_in({CauseKind::cuda_start, CauseKind::gpu_work, CauseKind::ptx_jit})};
    for (const char* name : {"CUDA_MODULE_LOADING", "CUDA_MODULE_DATA_LOADING"}) {
      if (lower(get_variable(baseline_.environment, name).value_or("")) == "eager") {
        remedy.settings[name] = "LAZY";
      }
    }
    if (baseline_.eager_driver && !baseline_.environment.contains("CUDA_MODULE_LOADING")) {
      remedy.settings["CUDA_MODULE_LOADING"] = "LAZY";
    }
    if (!remedy.settings.empty()) {
      add(std::move(remedy));
    }
  }

  /// Hiding GPUs renumbers the rest, which only a program on the first one does not notice.
  void add_one_gpu() {
    const auto& contexts = baseline_.start.contexts;
    const bool works_on_another = any_where(contexts, [](const report::Context& context) {
      return context.gpu != 0 && context.used && !context.needless;
    });
    const Millis time = time_of_kind(profile_, CauseKind::cuda_start);
    if (contexts.empty() || works_on_another || time < least_ || baseline_.count_gpus() < 2) {
      return;
    }
    const Strings listed =
        split(get_variable(baseline_.environment, "CUDA_VISIBLE_DEVICES").value_or(""), ",");
    Remedy remedy{.kind = StartRemedy::one_gpu,
                  .label = "one visible GPU",
                  .time_of_cause = time_in({CauseKind::cuda_start}),
                  .settings = {{"CUDA_VISIBLE_DEVICES", listed.empty() ? "0" : listed.front()}}};
    // A command that was stopped at ready may need the others later.
    if (baseline_.start.ending != report::Ending::exited) {
      remedy.price = "the program cannot use the other GPUs";
    }
    add(std::move(remedy));
  }

  void add_thread_pools() {
    const std::optional<report::Throttling>& throttling = baseline_.start.limits.throttling;
    if (const auto count = throttling ? fitting_thread_count(*throttling) : std::nullopt) {
      add({.kind = StartRemedy::thread_pools,
           .label = "thread pools that fit the CPU quota",
           .time_of_cause = throttled_time,
           .settings = {{"OMP_NUM_THREADS", std::to_string(*count)}}});
    }
  }

  const Baseline& baseline_;
  const report::Profile& profile_;
  Millis least_;
  std::vector<Remedy> remedies_;
};

}  // namespace

EnvironmentChanges Remedy::changes(const std::string& root) const {
  EnvironmentChanges all = settings;
  for (const KeptFolder& folder : folders) {
    all[folder.variable] = fmt::format("{}/{}", root, folder.name);
  }
  return all;
}

Millis least_saving(Millis baseline) { return std::max(least_share_saved * baseline, least_time_saved); }

std::vector<Remedy> remedies_for(const Baseline& baseline) { return RemedyPicker(baseline).pick(); }

Remedy combine(const std::vector<Remedy>& remedies) {
  Remedy together{.kind = StartRemedy::combined};
  Strings labels;
  for (const Remedy& remedy : remedies) {
    labels.push_back(remedy.label);
    together.at_most += remedy.at_most;
    together.needs_filling = together.needs_filling || remedy.needs_filling;
    together.settings.insert(remedy.settings.begin(), remedy.settings.end());
    append(together.arguments, remedy.arguments);
    append(together.python_lines, remedy.python_lines);
    for (const KeptFolder& folder : remedy.folders) {
      if (!any_where(together.folders, [&](const KeptFolder& known) { return known.name == folder.name; })) {
        together.folders.push_back(folder);
      }
    }
  }
  together.label = labels.empty() ? "baseline" : listing(labels);
  return together;
}

}  // namespace gpuprobe::trials

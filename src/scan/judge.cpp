#include "gpuprobe/scan/judge.hpp"

#include <algorithm>
#include <set>

#include "gpuprobe/host/variables.hpp"
#include "gpuprobe/scan/estimate.hpp"

namespace gpuprobe {
namespace {

std::optional<Obstacle> obstacle_of(Fit fit) {
  switch (fit) {
    case Fit::no_image:
      return Obstacle::no_image;
    case Fit::ptx_too_new:
      return Obstacle::ptx_too_new;
    case Fit::compression_too_new:
      return Obstacle::compression_too_new;
    case Fit::jit_disabled:
      return Obstacle::jit_disabled;
    default:
      return std::nullopt;
  }
}

std::optional<Version> main_toolkit(const Selection& selection) {
  std::map<Version, std::uint64_t> bytes;
  for (const auto& [module, choice] : selection.modules) {
    if (module->toolkit && !module->stub && choice.fit == selection.fit) {
      bytes[*module->toolkit] += module->extent.size;
    }
  }
  const auto most = std::max_element(bytes.begin(), bytes.end(),
                                     [](const auto& a, const auto& b) { return a.second < b.second; });
  return most != bytes.end() ? std::optional(most->first) : std::nullopt;
}

void count_module(Target& target, const ChosenModule& chosen, const Selection& selection) {
  const auto& [module, choice] = chosen;
  if (choice.fit == Fit::native) {
    ++target.native_modules;
  } else if (choice.fit == Fit::jit) {
    ++target.jit_modules;
    target.jit_ptx_bytes += choice.image->bytes;
  } else {
    ++target.unloadable_modules;
    const bool relinked =
        std::find(selection.relinked.begin(), selection.relinked.end(), module) != selection.relinked.end();
    // A missing image is normal in a library, so any other obstacle says more.
    if (!module->stub && !relinked) {
      target.obstacle = std::max(target.obstacle, obstacle_of(choice.fit));
    }
  }
  if (choice.image != nullptr && choice.image->kind == Image::Kind::ptx) {
    target.ptx_isa = std::max<std::optional<Version>>(target.ptx_isa, choice.image->isa);
  }
}

Target judge_target(const DeviceCode& code, const LoadConditions& conditions,
                    std::optional<Millis> measured_rate) {
  const Selection selection = select_images(code, conditions);
  Target target{.arch = conditions.gpu, .toolkit = main_toolkit(selection), .on_demand = selection.on_demand};
  for (const ChosenModule& chosen : selection.modules) {
    count_module(target, chosen, selection);
  }
  for (const Module& module : code.modules) {
    if (const Choice choice =
            module.role == Module::Role::on_demand ? choose_image(module, conditions) : Choice{};
        choice.fit == Fit::jit) {
      target.on_demand_ptx_bytes += choice.image->bytes;
    }
  }
  if (selection.fit == Fit::jit) {
    target.verdict = Verdict::jit;
    target.jit = estimate_jit(target.jit_ptx_bytes, measured_rate);
  } else {
    target.verdict = selection.fit == Fit::native ? Verdict::native : Verdict::unsupported;
    target.jit_ptx_bytes = 0;
  }
  if (conditions.force_jit) {
    LoadConditions unforced = conditions;
    unforced.force_jit = false;
    target.forced = select_images(code, unforced).fit != selection.fit;
  }
  return target;
}

void describe_contents(const DeviceCode& code, File& file) {
  std::set<Version> toolkits;
  std::map<Image::Kind, std::set<Arch>> archs;
  for (const Module& module : code.modules) {
    const bool on_demand = module.role == Module::Role::on_demand;
    ++(on_demand ? file.on_demand_modules : file.modules);
    if (module.toolkit && !module.stub) {
      toolkits.insert(*module.toolkit);
    }
    for (const Image& image : module.images) {
      file.unknown_images += image.kind == Image::Kind::unknown ? 1 : 0;
      file.ptx_bytes += image.kind == Image::Kind::ptx && !on_demand ? image.bytes : 0;
      if (!module.stub) {
        archs[image.kind].insert(image.arch);
      }
    }
  }
  const auto listed = [&](Image::Kind kind) { return std::vector(archs[kind].begin(), archs[kind].end()); };
  file.toolkits.assign(toolkits.begin(), toolkits.end());
  file.cubin_archs = listed(Image::Kind::cubin);
  file.ptx_archs = listed(Image::Kind::ptx);
  file.lto_archs = listed(Image::Kind::lto_ir);
}

}  // namespace

LoadConditions load_conditions(Arch gpu, std::optional<Version> driver, const Environment& environment) {
  return {gpu, driver, variable_forcing_jit(environment).has_value(),
          variable_disabling_jit(environment).has_value()};
}

File judge_file(const FoundFile& found, const std::vector<LoadConditions>& conditions,
                std::optional<Millis> measured_rate) {
  constexpr std::array formats{"executable", "shared_library", "object", "static_archive",
                               "fatbin",     "cubin",          "ptx"};
  File file{.path = found.path,
            .other_paths = found.other_paths,
            .named = found.named,
            .format = formats.at(static_cast<std::size_t>(found.code.format)),
            .machine = found.code.machine.empty() ? std::nullopt : std::optional(found.code.machine),
            .layer = found.layer};
  describe_contents(found.code, file);
  for (const LoadConditions& one : conditions) {
    Target& target = file.targets.emplace_back(judge_target(found.code, one, measured_rate));
    if (!target.toolkit && file.toolkits.size() == 1) {
      target.toolkit = file.toolkits.front();
    }
  }
  return file;
}

}  // namespace gpuprobe

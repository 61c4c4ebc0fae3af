#include "gpuprobe/binary/selection.hpp"

#include <algorithm>

#include "gpuprobe/cuda/releases.hpp"

namespace gpuprobe::binary {
namespace {

std::vector<ChosenModule> choose_for_role(const DeviceCode& code, Module::Role role,
                                          const LoadConditions& conditions) {
  std::vector<ChosenModule> chosen;
  for (const Module& module : code.modules) {
    if (module.role == role) {
      chosen.push_back({&module, choose_image(module, conditions)});
    }
  }
  return chosen;
}

/// Nothing if the modules are all stubs.
std::optional<Fit> overall_fit(const std::vector<ChosenModule>& modules) {
  for (const Fit fit : {Fit::jit, Fit::native, Fit::jit_disabled, Fit::ptx_too_new, Fit::compression_too_new,
                        Fit::no_image}) {
    if (std::any_of(modules.begin(), modules.end(), [&](const ChosenModule& chosen) {
          return !chosen.module->stub && chosen.choice.fit == fit;
        })) {
      return fit;
    }
  }
  return std::nullopt;
}

bool loads(std::optional<Fit> fit) { return fit == Fit::native || fit == Fit::jit; }

/// A device link leaves cubins only.
bool may_be_device_link(const Module& module) {
  return !module.stub && std::all_of(module.images.begin(), module.images.end(),
                                     [](const Image& image) { return image.kind == Image::Kind::cubin; });
}

/// The driver turns to relocatable modules only when the module linked from them does not fit.
void add_relocatable(const DeviceCode& code, const LoadConditions& conditions, Selection& selection) {
  std::vector<const Module*> links;
  bool any_link = false;
  for (const auto& [module, choice] : selection.modules) {
    any_link = any_link || may_be_device_link(*module);
    if (may_be_device_link(*module) && choice.fit != Fit::native) {
      links.push_back(module);
    }
  }
  const bool linked =
      code.format == cuda::FileFormat::executable || code.format == cuda::FileFormat::shared_library;
  if (linked && any_link && links.empty()) {
    return;
  }
  const auto relocatable = choose_for_role(code, Module::Role::relocatable, conditions);
  const auto fit = overall_fit(relocatable);
  if (linked && any_link && (fit == Fit::native || fit == Fit::no_image)) {
    return;
  }
  selection.modules.insert(selection.modules.end(), relocatable.begin(), relocatable.end());
  if (linked && fit == Fit::jit) {
    selection.relinked = std::move(links);
  }
}

}  // namespace

bool runs_on(const Image& image, cuda::Arch gpu) {
  const cuda::Arch built = image.arch;
  if (image.kind != Image::Kind::cubin && image.kind != Image::Kind::ptx) {
    return false;  // the driver does not link LTO IR by itself
  }
  if (built.number == gpu.number || built.suffix == 'a' || built.number > gpu.number) {
    return built.number == gpu.number;
  }
  if (image.kind == Image::Kind::ptx && built.suffix != 'f') {
    return true;
  }
  return built.major() == gpu.major() && !built.is_tegra() && !gpu.is_tegra();
}

Choice choose_image(const Module& module, const LoadConditions& conditions) {
  const auto newest = [&](Image::Kind kind) {
    const Image* best = nullptr;
    for (const Image& image : module.images) {
      if (image.kind == kind && runs_on(image, conditions.gpu) &&
          (best == nullptr || best->arch < image.arch)) {
        best = &image;
      }
    }
    return best;
  };
  const Image* cubin = conditions.force_jit ? nullptr : newest(Image::Kind::cubin);
  const Image* image = cubin != nullptr ? cubin : newest(Image::Kind::ptx);
  if (image == nullptr) {
    return {};
  }
  if (image->zstd && conditions.driver && *conditions.driver < cuda::first_zstd_release) {
    return {Fit::compression_too_new, image};
  }
  if (image == cubin) {
    return {Fit::native, image};
  }
  if (conditions.disable_jit) {
    return {Fit::jit_disabled, image};
  }
  // The driver does not fall back to older PTX in the same module: it fails with error 222.
  const auto known_isa = conditions.driver ? cuda::newest_isa(*conditions.driver) : std::nullopt;
  return {known_isa && image->isa > *known_isa ? Fit::ptx_too_new : Fit::jit, image};
}

bool has_device_code(const DeviceCode& code) {
  return std::any_of(code.modules.begin(), code.modules.end(),
                     [](const Module& module) { return !module.stub; });
}

Selection select_images(const DeviceCode& code, const LoadConditions& conditions) {
  Selection selection{.modules = choose_for_role(code, Module::Role::registered, conditions)};
  add_relocatable(code, conditions, selection);
  auto fit = overall_fit(selection.modules);
  if (!loads(fit)) {
    auto on_demand = choose_for_role(code, Module::Role::on_demand, conditions);
    const auto on_demand_fit = overall_fit(on_demand);
    if (!fit || loads(on_demand_fit)) {
      selection = {.modules = std::move(on_demand), .on_demand = true};
      fit = on_demand_fit;
    }
  }
  selection.fit = fit.value_or(Fit::no_image);
  return selection;
}

}  // namespace gpuprobe::binary

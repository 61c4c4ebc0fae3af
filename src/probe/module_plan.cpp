#include "gpuprobe/probe/module_plan.hpp"

#include <algorithm>
#include <map>

#include "gpuprobe/util/file.hpp"
#include "gpuprobe/util/sha256.hpp"

namespace gpuprobe {
namespace {

/// Empty if the file has gone; the worker then reports that.
std::string content_hash(const ModuleSource& source) {
  try {
    const Fd file = open_for_reading(decode_path(source.path));
    Sha256 hash;
    hash.add(read_at(file.get(), source.offset, source.size));
    return hash.finish();
  } catch (const Error&) {
    return "";
  }
}

void plan_file(const FoundFile& found, std::size_t position, const Selection& selection, Fit fit,
               ModulePlan& plan) {
  const std::string path = encode_path(found.local_path);
  for (const auto& [module, choice] : selection.modules) {
    const bool relocatable = module->role == Module::Role::relocatable;
    if (choice.fit == fit && (fit == Fit::jit || !relocatable)) {
      plan.jobs.push_back({.source = {path, module->extent.offset, module->extent.size, relocatable},
                           .files = {position},
                           .ptx_bytes = fit == Fit::jit ? choice.image->bytes : 0});
    }
  }
}

void merge_duplicates(ModulePlan& plan) {
  std::map<std::uint64_t, int> same_size;
  for (const ModuleJob& job : plan.jobs) {
    ++same_size[job.source.size];
  }
  std::map<std::string, std::size_t> seen;
  std::vector<ModuleJob> distinct;
  for (ModuleJob& job : plan.jobs) {
    const std::string hash = same_size[job.source.size] > 1 ? content_hash(job.source) : "";
    if (const auto [known, fresh] = seen.emplace(hash, distinct.size()); fresh || hash.empty()) {
      distinct.push_back(std::move(job));
    } else {
      distinct[known->second].files.push_back(job.files.front());
      ++plan.duplicates;
    }
  }
  plan.jobs = std::move(distinct);
}

}  // namespace

ModulePlan plan_modules(const std::vector<FoundFile>& files, const LoadConditions& conditions, Fit fit) {
  ModulePlan plan;
  for (std::size_t position = 0; position < files.size(); ++position) {
    const FoundFile& found = files[position];
    const Selection selection = select_images(found.code, conditions);
    const bool link_input =
        found.code.format == BinaryFormat::object || found.code.format == BinaryFormat::static_archive;
    const bool loaded_at_start = !link_input && !selection.on_demand;
    if (!found.local_path.empty() && (loaded_at_start || (found.named && fit == Fit::jit))) {
      plan_file(found, position, selection, fit, plan);
    }
  }
  if (fit == Fit::jit) {
    merge_duplicates(plan);
  }
  std::stable_sort(plan.jobs.begin(), plan.jobs.end(),
                   [](const ModuleJob& a, const ModuleJob& b) { return a.ptx_bytes > b.ptx_bytes; });
  return plan;
}

}  // namespace gpuprobe

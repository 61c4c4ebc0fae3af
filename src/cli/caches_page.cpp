// The manual's page of caches, settings and compilers, from the tables that `run` uses.
#include "gpuprobe/cli/manual.hpp"
#include "gpuprobe/cuda/settings.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::cli {
namespace {

std::string code_span(std::string_view text) { return text.empty() ? "" : fmt::format("`{}`", text); }

std::string cache_notes(const cuda::CacheInfo& cache) {
  Strings notes;
  if (cache.off_by_default) {
    notes.emplace_back("Off without its variable");
  }
  if (!cache.switch_in_code.empty()) {
    notes.push_back("Needs " + code_span(cache.switch_in_code));
  }
  if (cache.shared_by_nodes) {
    notes.emplace_back("Nodes must share it");
  }
  if (!cache.key.empty()) {
    notes.push_back(fmt::format("Its key includes {}", cache.key));
  }
  for (const std::string_view setting : cache.settings) {
    notes.push_back("Keeps more with " + code_span(setting));
  }
  for (const auto& [nesting, words] : {std::pair(cuda::Nesting::always, "Always holds"),
                                       std::pair(cuda::Nesting::unless_set, "By default holds"),
                                       std::pair(cuda::Nesting::late, "Only after compiling holds")}) {
    Strings names;
    for (const cuda::NestedCache& nested : cache.holds) {
      if (nested.nesting == nesting) {
        names.emplace_back(cuda::cache_info(nested.id).name);
      }
    }
    if (!names.empty()) {
      notes.push_back(fmt::format("{} {}", words, join(names, ", ")));
    }
  }
  return join(notes, ". ");
}

std::string cache_rows() {
  std::string rows = "| Cache | Variable | Default | Notes |\n|---|---|---|---|\n";
  for (const cuda::CacheInfo& cache : cuda::framework_caches()) {
    rows += fmt::format("| {} | `{}` | {} | {} |\n", cache.name, cache.variable,
                        code_span(cache.default_directory), cache_notes(cache));
  }
  return rows;
}

std::string setting_rows() {
  std::string rows = "| Of | Setting | Removes | Cost |\n|---|---|---|---|\n";
  for (const cuda::SettingInfo& setting : cuda::start_settings()) {
    rows += fmt::format("| {} | `{}` | {} | {} |\n", cuda::framework(setting.framework).label,
                        cuda::setting_text(setting), setting.removes,
                        setting.cost.empty() ? "none" : setting.cost);
  }
  return rows;
}

std::string compiler_rows() {
  std::string rows = "| Compiler | Parts that `run` names |\n|---|---|\n";
  for (const cuda::Framework& framework : cuda::frameworks()) {
    Strings parts;
    for (const auto* frames : {&framework.python_frames, &framework.native_frames}) {
      for (const cuda::FrameMeaning& frame : *frames) {
        if (frame.is_compiler() && !includes(parts, frame.name)) {
          parts.emplace_back(frame.name);
        }
      }
    }
    if (!parts.empty()) {
      std::erase(parts, framework.label);
      rows += fmt::format("| {} | {} |\n", framework.label, join(parts, ", "));
    }
  }
  return rows;
}

}  // namespace

std::string caches_page() {
  return fmt::format(
      "# Caches, settings and compilers\n\n{}\n## Caches\n\n{}\n## Settings\n\n{}\n## Compilers\n\n{}",
      generated_note, cache_rows(), setting_rows(), compiler_rows());
}

}  // namespace gpuprobe::cli

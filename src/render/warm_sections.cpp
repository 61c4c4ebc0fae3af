#include <fmt/format.h>

#include "gpuprobe/render/sections.hpp"

namespace gpuprobe::render {

void add_warm_sections(const Report& report, Document& document) {
  if (!report.warm || report.warm->modules.empty()) {
    return;
  }
  const Warm& warm = *report.warm;
  std::map<std::pair<std::string, int>, Warm> by_file;
  Millis longest{};
  for (const WarmModule& module : warm.modules) {
    by_file[{module.file, module.gpu}].modules.push_back(module);
    longest = std::max(longest, module.compile.value_or(Millis{}));
  }
  Table table{{path_column("file"), number_column("GPU"), number_column("modules"), number_column("cached"),
               number_column("compiled"), number_column("missing"), number_column("JIT"),
               number_column("from cache")}};
  std::vector<std::pair<std::pair<std::string, int>, Warm>> by_cost(by_file.begin(), by_file.end());
  std::stable_sort(by_cost.begin(), by_cost.end(), [](const auto& a, const auto& b) {
    return compile_time(a.second) > compile_time(b.second);
  });
  for (const auto& [key, part] : by_cost) {
    const auto& [file, gpu] = key;
    using State = WarmModule::State;
    const std::size_t missing = count_modules(part, State::missing) + count_modules(part, State::failed);
    const auto time_cell = [](Millis time) { return time > Millis{} ? format_duration(time) : ""; };
    table.rows.push_back({{base_name(file), std::to_string(gpu), std::to_string(part.modules.size()),
                           std::to_string(count_modules(part, State::cached)),
                           std::to_string(count_modules(part, State::compiled)), std::to_string(missing),
                           time_cell(compile_time(part)), time_cell(load_time(part))}});
  }
  Section section{"Modules"};
  constexpr std::size_t most_rows = 40;
  add_table(section, table, most_rows);
  const std::string workers =
      warm.jobs == 1 ? "1 process" : fmt::format("up to {} processes at once", warm.jobs);
  Strings notes;
  if (longest > Millis{}) {
    notes.push_back(
        fmt::format("It compiled in {}; the longest module took {}.", workers, format_duration(longest)));
  } else if (warm.mode == Warm::Mode::dry_run && warm.needed_bytes != 0) {
    notes.push_back(fmt::format("It would compile in {}, and add about {} to the cache.", workers,
                                format_bytes(warm.needed_bytes)));
  }
  if (report.cache && report.cache->path) {
    notes.push_back(
        fmt::format("The cache {} holds {} of at most {}.", *report.cache->path,
                    warm.cache_bytes_after ? format_bytes(*warm.cache_bytes_after) : "an unknown part",
                    format_bytes(report.cache->max_bytes)));
  }
  if (warm.shared && !warm.sharing_obstacle) {
    notes.emplace_back("Other users can read it.");
  }
  section.blocks.emplace_back(Paragraph{join(notes, " ")});
  if (!warm.settings.empty() && !warm.refused) {
    section.blocks.insert(section.blocks.end(),
                          {Paragraph{"A program finds this cache with:"}, Commands{warm.settings}});
  }
  document.sections.push_back(std::move(section));
}

}  // namespace gpuprobe::render

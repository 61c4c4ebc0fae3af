#include "gpuprobe/render/sections.hpp"

namespace gpuprobe {
namespace {

std::string verdict_cell(const Target& target) {
  if (target.jit) {
    return fmt::format("jit {}{}{}", target.jit->basis == Basis::estimated ? "~" : "",
                       format_duration(target.jit->time), target.on_demand ? " on demand" : "");
  }
  return std::string(name_of(target.verdict));
}

std::string arch_numbers(const std::vector<Arch>& archs) {
  return replace_all(join(spelled(archs), " "), "sm_", "");
}

std::string file_label(const Report& report, const File& file) {
  return report.inputs.size() == 1 ? lasting_name(report, file.path) : file.path;
}

std::string newest_toolkit(const File& file) {
  return file.toolkits.empty() ? "?" : file.toolkits.back().str();
}

Table verdict_matrix(const Report& report) {
  Table table{"pr", {"file", "CUDA"}};
  const std::vector<Target>& first = report.files.front().targets;
  for (const Target& target : first) {
    table.columns += 'v';
    table.header.push_back(target.arch.str());
  }
  for (const File& file : report.files) {
    Strings& cells =
        table.rows.emplace_back(Table::Row{{file_label(report, file), newest_toolkit(file)}}).cells;
    for (const Target& column : first) {
      const Target* target = find_target(file, column.arch);
      cells.push_back(target != nullptr ? verdict_cell(*target) : "");
    }
  }
  return table;
}

Table contents_table(const Report& report) {
  Table table{"prll", {"file", "CUDA", "native code", "PTX"}};
  for (const File& file : report.files) {
    table.rows.push_back({{file_label(report, file), newest_toolkit(file), arch_numbers(file.cubin_archs),
                           arch_numbers(file.ptx_archs)}});
  }
  return table;
}

std::string scope_of(const Scan& scan) {
  Strings sentences{
      fmt::format("Looked at {}{}.", counted(scan.files_seen, "file"),
                  scan.files_excluded != 0 ? fmt::format(", and excluded {}", scan.files_excluded) : "")};
  for (const ContainerImage& image : scan.images) {
    sentences.push_back(fmt::format("{} is an image for {} with {}.", image.path,
                                    image.platform.value_or("an unknown platform"),
                                    counted(static_cast<std::uint64_t>(image.layers), "layer")));
  }
  if (scan.local_gpus) {
    sentences.emplace_back("The architectures are those of this machine's GPUs.");
  }
  if (scan.driver) {
    sentences.push_back(fmt::format("The driver is taken to support CUDA {}.", scan.driver->str()));
  }
  if (scan.calibration) {
    sentences.push_back(
        fmt::format("Estimates use the calibrated rate of {} per MB.", format_duration(*scan.calibration)));
  }
  return join(sentences, " ");
}

}  // namespace

void add_file_sections(const Report& report, Document& document) {
  Section section{"Files"};
  constexpr std::size_t leading_files = 15;
  constexpr std::size_t most_files = 500;
  const bool judged = !report.files.empty() && !report.files.front().targets.empty();
  if (judged && !report.warm && !report.run) {
    add_table(section, verdict_matrix(report), leading_files);
    if (first_where(report.files.front().targets, [](const Target& target) {
          return target.jit && target.jit->basis == Basis::estimated;
        }) != nullptr) {
      section.blocks.emplace_back(Paragraph{"A time with ~ is an estimate."});
    }
  } else if (!judged) {
    add_table(section, contents_table(report));
  }
  if (report.scan) {
    section.blocks.emplace_back(Paragraph{scope_of(*report.scan)});
  }
  document.sections.push_back(std::move(section));
  if (judged) {
    Section all{"What each file holds", {}, Section::Weight::appendix};
    if (report.files.size() > leading_files) {
      add_table(all, verdict_matrix(report), most_files);
    }
    add_table(all, contents_table(report), most_files);
    document.sections.push_back(std::move(all));
  }
}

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
  Table table{"prrrrrrr", {"file", "GPU", "modules", "cached", "compiled", "missing", "JIT", "from cache"}};
  for (const auto& [key, part] : by_file) {
    using State = WarmModule::State;
    const std::size_t missing = count_modules(part, State::missing) + count_modules(part, State::failed);
    const auto time_cell = [](Millis time) { return time > Millis{} ? format_duration(time) : ""; };
    table.rows.push_back(
        {{base_name(key.first), std::to_string(key.second), std::to_string(part.modules.size()),
          std::to_string(count_modules(part, State::cached)),
          std::to_string(count_modules(part, State::compiled)), std::to_string(missing),
          time_cell(compile_time(part)), time_cell(load_time(part))}});
  }
  Section section{"Modules"};
  add_table(section, table, 40);
  Strings notes;
  if (longest > Millis{}) {
    notes.push_back(fmt::format("Up to {} compiled at once; the longest module took {}.",
                                counted(static_cast<std::uint64_t>(warm.jobs), "process"),
                                format_duration(longest)));
  } else if (warm.mode == Warm::Mode::dry_run && warm.needed_bytes != 0) {
    notes.push_back(fmt::format("Up to {} would compile at once, and add about {} to the cache.",
                                counted(static_cast<std::uint64_t>(warm.jobs), "process"),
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

}  // namespace gpuprobe

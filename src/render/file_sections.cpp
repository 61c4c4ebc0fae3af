#include "gpuprobe/render/sections.hpp"

namespace gpuprobe::render {
namespace {

constexpr std::size_t leading_files = 15;

bool has_verdicts(const Report& report) {
  return !report.files.empty() && !report.files.front().targets.empty();
}

bool has_estimate(const Target& target) { return target.jit && target.jit->basis == Basis::estimated; }

std::string verdict_text(const Target& target) {
  if (target.jit) {
    return fmt::format("jit {}{}{}", target.jit->basis == Basis::estimated ? "~" : "",
                       format_duration(target.jit->time), target.on_demand ? " on demand" : "");
  }
  return std::string(name_of(target.verdict));
}

std::string arch_numbers(const std::vector<cuda::Arch>& archs) {
  return replace_all(join(as_texts(archs), " "), "sm_", "");
}

std::string file_label(const Report& report, const File& file) {
  return report.inputs.size() == 1 ? lasting_name(report, file.path) : file.path;
}

std::string newest_toolkit(const File& file) {
  return file.toolkits.empty() ? "?" : file.toolkits.back().str();
}

Table verdict_matrix(const Report& report) {
  Table table{{path_column("file"), number_column("CUDA")}};
  const std::vector<Target>& first = report.files.front().targets;
  for (const Target& target : first) {
    table.columns.push_back({target.arch.str(), Column::Kind::verdict});
  }
  for (const File& file : report.files) {
    std::vector<Cell>& cells =
        table.rows.emplace_back(Table::Row{{file_label(report, file), newest_toolkit(file)}}).cells;
    for (const Target& column : first) {
      const Target* target = find_target(file, column.arch);
      cells.push_back(target != nullptr ? Cell(verdict_text(*target), target->verdict) : Cell(""));
    }
  }
  return table;
}

Table contents_table(const Report& report) {
  Table table{{path_column("file"), number_column("CUDA"), text_column("native code"), text_column("PTX")}};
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
  if (has_verdicts(report)) {
    add_table(section, verdict_matrix(report), leading_files);
    if (any_where(report.files.front().targets, has_estimate)) {
      section.blocks.emplace_back(Paragraph{"A time with ~ is an estimate."});
    }
  } else {
    add_table(section, contents_table(report));
  }
  if (report.scan) {
    section.blocks.emplace_back(Paragraph{scope_of(*report.scan)});
  }
  document.sections.push_back(std::move(section));
  if (has_verdicts(report)) {
    add_file_contents(report, document);
  }
}

void add_file_contents(const Report& report, Document& document) {
  constexpr std::size_t most_files = 500;
  Section section{"What each file holds", {}, Section::Weight::appendix};
  if (!has_verdicts(report)) {
    section = {"Files"};
  } else if (report.files.size() > leading_files) {
    add_table(section, verdict_matrix(report), most_files);
  }
  add_table(section, contents_table(report), most_files);
  document.sections.push_back(std::move(section));
}

}  // namespace gpuprobe::render

#include "gpuprobe/cli/meant_files.hpp"

#include "gpuprobe/cli/reporting.hpp"
#include "gpuprobe/report/file_identity.hpp"
#include "gpuprobe/report/load.hpp"
#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/unpack/examine.hpp"
#include "gpuprobe/util/terminal.hpp"

namespace gpuprobe::cli {
namespace {

bool can_be_report(const std::string& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) &&
         unpack::examine_path(path, {.open_packages = false}).kind != unpack::Contents::Kind::binary;
}

std::optional<report::Report> report_at(const std::string& path) {
  const bool is_named_like_report = contains(base_name(path), ".json");
  if (path == "-" || (is_named_like_report && (!path_exists(path) || can_be_report(path)))) {
    return report::load_report(path);
  }
  if (!can_be_report(path)) {
    return std::nullopt;
  }
  try {
    return report::load_report(path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// A report names only the files that were compiled, so a warm JIT cache hides the others.
void check_for_hidden_files(const report::Report& report, const std::string& path) {
  const std::uint64_t cached = report::modules_cached_before(report);
  if (cached == 0) {
    return;
  }
  const std::string advice =
      fmt::format("its start found {} in the JIT cache; make the report again with `gpuprobe run --cold`",
                  counted(cached, "module"));
  if (report.files.empty()) {
    throw Error("{} names no files, because {}", path, advice);
  }
  log_line(fmt::format("{} may lack files, because {}.", path, advice));
}

}  // namespace

MeantFiles files_meant_by(const Strings& paths, std::string_view command) {
  MeantFiles meant;
  for (const auto& path : paths) {
    const auto report = report_at(path);
    if (!report) {
      meant.paths.push_back(path);
      meant.named.push_back(path);
      continue;
    }
    if (report->command != report::Command::run) {
      throw Error("{} is a report of {}; {} takes binaries, directories, or a report of `gpuprobe run`", path,
                  report->command.str(), command);
    }
    check_for_hidden_files(*report, path);
    if (report->driver && report->driver->library && report->driver->library->cuda_version) {
      const cuda::Version driver = *report->driver->library->cuda_version;
      meant.driver = std::min(meant.driver.value_or(driver), driver);
    }
    for (const report::File& file : report->files) {
      meant.paths.push_back(report::locate_file(*report, file, current_identity().homes));
      for (const report::Target& target : file.targets) {
        meant.archs.insert(target.arch);
      }
    }
  }
  return meant;
}

}  // namespace gpuprobe::cli

#include "gpuprobe/record/process_facts.hpp"

#include "gpuprobe/cuda/settings.hpp"
#include "gpuprobe/cuda/variables.hpp"
#include "gpuprobe/record/procfs.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::record {
namespace {

bool bears_on_start(const std::string& name) {
  static const Strings general{"HOME", "USER", "LOGNAME", "TMPDIR"};
  return includes(general, name) ||
         any_where(
             cuda::rank_sources,
             [&](const cuda::RankSource& source) { return name == source.rank || name == source.size; }) ||
         cuda::is_recorded_variable(name) || cuda::is_remedy_variable(name);
}

}  // namespace

Execution describe_execution(int pid, Millis now) {
  constexpr std::size_t most_arguments = 64;
  constexpr std::size_t longest_argument = 1 * KiB;
  Strings arguments = split(read_proc(pid, "cmdline").value_or(""), std::string_view("\0", 1));
  arguments.resize(std::min(arguments.size(), most_arguments));
  for (std::string& argument : arguments) {
    argument.resize(std::min(argument.size(), longest_argument));
  }
  return {.program = read_proc_link(pid, "exe"), .arguments = std::move(arguments), .start = now, .end = now};
}

void describe_surroundings(const Environment& environment, const Strings& objects, Process& process) {
  if (environment.empty()) {
    return;  // it is ending, or may not be read
  }
  process.environment = environment;
  std::erase_if(process.environment, [](const auto& variable) { return !bears_on_start(variable.first); });
  // It may have ended since its environment was read.
  if (const std::string directory = read_proc_link(process.pid, "cwd"); !directory.empty()) {
    process.directory = directory;
  }
  const std::string preloads = get_variable(environment, "LD_PRELOAD").value_or("") + " " +
                               read_system_file("/etc/ld.so.preload").value_or("");
  for (const auto& preload : split(preloads, " :\n")) {
    std::error_code ignored;
    const std::string real_path = fs::canonical(preload, ignored);
    const std::string* object = first_where(objects, [&](const std::string& path) {
      return path == real_path || base_name(path).starts_with(base_name(preload));
    });
    if (object != nullptr && !includes(process.preloaded, *object)) {
      process.preloaded.push_back(*object);
    }
  }
}

}  // namespace gpuprobe::record

#include "gpuprobe/trace/run.hpp"

#include <csignal>

#include "gpuprobe/cli/machine_facts.hpp"
#include "gpuprobe/cli/options.hpp"
#include "gpuprobe/cli/reporting.hpp"
#include "gpuprobe/probe/context_size.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::cli {
namespace {

trace::Until parse_until(const std::string& text) {
  if (text == "first-kernel" || text == "first_kernel") {
    return {.first_kernel = true};
  }
  try {
    return {.time = parse_duration(text)};
  } catch (const Error&) {
    return {.pattern = text};
  }
}

/// Gives the traced contexts the size of an empty one. That takes a moment to measure, so it is done only
/// where contexts may be wasted.
void estimate_context_sizes(report::Report& report) {
  if (!report.run || report.run->starts.empty()) {
    return;
  }
  const auto& contexts = report.run->starts.front().contexts;
  const bool any_idle = any_where(contexts, [](const report::Context& context) { return !context.used; });
  if (contexts.size() < 2 && !any_idle) {
    return;
  }
  const auto sizes = probe::empty_context_sizes(report.gpus, report.environment);
  for (report::Gpu& gpu : report.gpus) {
    if (sizes.contains(gpu.index)) {
      gpu.context_memory_bytes = sizes.at(gpu.index);
      gpu.context_memory_basis = report::Basis::estimated;
    }
  }
  for (report::Start& start : report.run->starts) {
    for (report::Context& context : start.contexts) {
      if (sizes.contains(context.gpu)) {
        context.memory_bytes = sizes.at(context.gpu);
      }
    }
  }
}

class RunCommand : public Subcommand {
 public:
  explicit RunCommand(CLI::App& app) : reporting_(app) {
    describe_command(
        app, "Run a program unchanged, and explain where its start-up went",
        {"run -- python app.py", "run --cold --repeat 2 -- ./app",
         "run --until 'Listening on' --trace start.json -- ./server", "run -- mpirun -n 4 ./solver"});
    app.positionals_at_end();
    app.add_option("COMMAND", options_.command, "The program and its arguments, after --")
        ->type_name("")
        ->required();
    app.add_flag("--cold", options_.cold,
                 "Give it empty private caches: the driver's, CuPy's, Triton's and others");
    add_count(app, "--repeat", options_.repeat, 1000,
              "Start it this often, to set the first start against later ones");
    app.add_option("--until", until_,
                   "Stop it at first-kernel, after a DURATION, or when its output matches a REGEX")
        ->type_name("WHEN");
    app.add_flag("--no-sampling", unsampled_, "Do not sample host time, which uses SIGURG");
  }

  int run(const Strings& command_line) override {
    // CLI11 reads "[a,b]" as a list, so the words are taken as they were typed.
    if (const auto dashes = std::find(command_line.begin(), command_line.end(), "--");
        command_line.end() - dashes > 1 && dashes[1] == options_.command.front()) {
      options_.command.assign(dashes + 1, command_line.end());
    }
    report::Report report = reporting_.begin(command_line, options_.command);
    options_.until = until_.empty() ? trace::Until() : parse_until(until_);
    options_.sampling = !unsampled_;
    add_machine(report, probe::describe_machine());
    trace::trace_command(report, options_);
    report.cache = probe::describe_cache(report.environment);
    estimate_context_sizes(report);
    const int status = reporting_.finish(report, nullptr, STDERR_FILENO);
    // A shell stops a loop only if its child died of the interrupt.
    if (report.run && report.run->starts.back().signal == SIGINT) {
      throw Interrupted(SIGINT);
    }
    return status;
  }

 private:
  Reporting reporting_;
  trace::RunOptions options_;
  std::string until_;
  bool unsampled_ = false;
};

}  // namespace

SubcommandPointer make_run(CLI::App& app) { return std::make_unique<RunCommand>(app); }

}  // namespace gpuprobe::cli

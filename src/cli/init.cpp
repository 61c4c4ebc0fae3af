#include "gpuprobe/binary/elf_file.hpp"
#include "gpuprobe/cli/options.hpp"
#include "gpuprobe/cli/reporting.hpp"
#include "gpuprobe/probe/cold_start.hpp"
#include "gpuprobe/probe/what_if.hpp"

namespace gpuprobe::cli {
namespace {

class InitCommand : public Subcommand {
 public:
  explicit InitCommand(CLI::App& app) : gpus_(app), files_(app), reporting_(app) {
    describe_command(
        app, "Time each step of a cold start on each GPU, and what some binaries add",
        {"init", "init ./app --json report.json", "init /usr/local/cuda-10.2/lib64/libcublas.so.10 --deps",
         "init --gpu 0 --budget cold_start=500ms", "init --what-if"});
    app.add_option("FILE", paths_, "Executables, libraries or directories whose JIT to measure; none is run")
        ->type_name("");
    add_count(app, "--runs", cold_.runs, 1000,
              "Fresh processes for each phase; the first is kept apart (default 4)");
    app.add_option("--runtime", runtime_, "Time cudaMalloc through this libcudart")->type_name("FILE");
    app.add_option("--jit-budget", jit_budget_,
                   "Compile for this long, then estimate the rest; 0 for no bound (default 10s)")
        ->type_name("DURATION");
    app.add_flag("--what-if", what_if_, "Try each remedy that needs no root, and rank them");
  }

  int run(const Strings& command_line) override {
    report::Report report = reporting_.begin(command_line, paths_);
    const Millis budget = duration_option("--jit-budget", jit_budget_);
    if (!runtime_.empty()) {
      if (!binary::ElfFile::open(runtime_)) {
        throw Error(
            "--runtime {}: {}", runtime_,
            path_exists(runtime_) ? "it is not a shared library; name a libcudart.so" : errno_text(ENOENT));
      }
      cold_.runtime = fs::absolute(runtime_);
    }
    const std::vector<scan::FoundFile> files = files_.find_local(paths_, report);
    probe::describe_machine().copy_to(report);
    {
      probe::Bench bench(report, gpus_.parsed());
      probe::measure_cold_start(bench, cold_);
      probe::judge_for_gpus(bench, files);
      const auto compiled =
          probe::measure_file_jit(bench, files, budget > Millis{} ? std::optional(budget) : std::nullopt);
      if (what_if_) {
        probe::try_remedies(bench, files, compiled);
      }
    }
    return reporting_.finish(report);
  }

 private:
  GpuOptions gpus_;
  FileOptions files_;
  Reporting reporting_;
  Strings paths_;
  probe::ColdStartOptions cold_;
  std::string runtime_;
  std::string jit_budget_ = "10s";
  bool what_if_ = false;
};

}  // namespace

SubcommandPointer make_init(CLI::App& app) { return std::make_unique<InitCommand>(app); }

}  // namespace gpuprobe::cli

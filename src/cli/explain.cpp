#include <fmt/format.h>

#include "gpuprobe/cli/outputs.hpp"
#include "gpuprobe/diagnose/catalogue.hpp"
#include "gpuprobe/diagnose/diagnose.hpp"
#include "gpuprobe/render/text_layout.hpp"
#include "gpuprobe/report/phases.hpp"

namespace gpuprobe {
namespace {

std::string all_findings_text() {
  std::string text;
  for (const FindingInfo& known : catalogue()) {
    text += wrap_text(known.title, fmt::format("{:<22}{:<9}", known.code, name_of(known.severity)));
  }
  return text + "\n`gpuprobe explain CODE` says more, and `gpuprobe explain phases` lists phases.\n";
}

std::string all_phases_text() {
  std::string text;
  for (const PhaseInfo& known : all_phases()) {
    text += wrap_text(fmt::format("{} ({})", known.meaning, replace_all(known.commands, " ", ", ")),
                      fmt::format("{:<25}", known.name));
  }
  return text;
}

/// Also takes a code as it is printed: "error[ptx-jit]".
std::string one_finding_text(const std::string& typed) {
  const Strings parts = split(replace_all(lower(typed), "_", "-"), "[] ");
  const FindingInfo& known = finding_info(parts.empty() ? typed : parts.back());
  return fmt::format("{}[{}]  {}\n\n{}\n{}", name_of(known.severity), known.code, known.title,
                     wrap_text(known.meaning), wrap_text(known.remedy, "Fix: "));
}

class ExplainCommand : public Command {
 public:
  explicit ExplainCommand(CLI::App& app) {
    describe_command(app, "Say what a finding means and what to do",
                     {"explain", "explain ptx-jit", "explain phases"});
    app.add_option("CODE", code_, "A finding's code, or `phases`; without it, list all findings")
        ->type_name("");
  }

  int run(const Strings& /*command_line*/) override {
    print(code_.empty() ? all_findings_text()
                        : (code_ == "phases" ? all_phases_text() : one_finding_text(code_)));
    return exit_status::fine;
  }

 private:
  std::string code_;
};

}  // namespace

CommandPointer make_explain(CLI::App& app) { return std::make_unique<ExplainCommand>(app); }

}  // namespace gpuprobe

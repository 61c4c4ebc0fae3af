#include "gpuprobe/cli/outputs.hpp"

#include "gpuprobe/render/document.hpp"
#include "gpuprobe/render/formats.hpp"
#include "gpuprobe/report/json.hpp"
#include "gpuprobe/util/atomic_write.hpp"
#include "gpuprobe/util/error.hpp"
#include "gpuprobe/util/terminal.hpp"

namespace gpuprobe::cli {

void print(std::string_view text, int fd) {
  if (!write_all(fd, text) && errno != EPIPE) {
    throw Error("cannot write to standard {}: {}", fd == STDOUT_FILENO ? "output" : "error", errno_text());
  }
}

Outputs::Outputs(CLI::App& app) : paths_(render::output_formats().size()) {
  const CLI::Validator file_name(
      [](const std::string& path) {
        return path.empty() || path.starts_with("--") ? "it needs a file name, or - for standard output" : "";
      },
      "");
  for (std::size_t at = 0; at < paths_.size(); ++at) {
    app.add_option(std::string("--") + render::output_formats()[at].name, paths_[at],
                   render::output_formats()[at].help)
        ->type_name("FILE")
        ->check(file_name)
        ->group("Output");
  }
}

void Outputs::check(const Strings& inputs) const {
  std::set<fs::path> seen;
  for (const auto& path : paths_) {
    std::error_code ignored;
    if (!path.empty() && path != "/dev/null" &&
        !seen.insert(fs::absolute(path, ignored).lexically_normal()).second) {
      throw Error("two outputs cannot both go to {}", path == "-" ? "standard output" : path);
    }
    if (!path.empty() && path != "-") {
      check_writable(path);
      if (std::any_of(inputs.begin(), inputs.end(),
                      [&](const std::string& input) { return fs::equivalent(input, path, ignored); })) {
        throw Error("{} is an input too, and would be overwritten; choose another name for the output", path);
      }
    }
  }
}

void Outputs::write(const report::Report& report, int text_fd, const std::string* json) const {
  std::optional<std::string> printed;
  Strings faults;
  for (std::size_t at = 0; at < paths_.size(); ++at) {
    const render::OutputFormat& format = render::output_formats()[at];
    const auto render = [&] {
      return json != nullptr && std::string_view(format.name) == "json" ? report::reformat_json(*json)
                                                                        : format.render(report);
    };
    try {
      if (paths_[at] == "-") {
        printed = render();
      } else if (!paths_[at].empty()) {
        write_atomically(paths_[at], render());
      }
    } catch (const Error& error) {
      faults.emplace_back(error.what());
    }
  }
  printed ? print(*printed) : print(render::to_text(render::lay_out(report), wants_colour(text_fd)), text_fd);
  if (!faults.empty()) {
    throw Error("{}", join(faults, "; "));
  }
}

}  // namespace gpuprobe::cli

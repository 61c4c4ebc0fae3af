#include "gpuprobe/trials/recipes.hpp"

#include "gpuprobe/util/escape.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::trials {
namespace {

using report::StartRemedy;

/// For an image whose user may be unable to write beside the sources.
constexpr const char* bytecode_for_any_user = "/var/tmp/bytecode";

/// `folder` has a place for a cache's name.
void add_settings(const std::vector<Remedy>& remedies, std::string_view keyword, std::string_view folder,
                  Strings& lines) {
  const Remedy all = combine(remedies);
  for (const KeptFolder& kept : all.folders) {
    if (!kept.lasts && !kept.key.empty()) {
      lines.push_back(fmt::format("# This cache's key includes {}.", kept.key));
    }
    if (!kept.lasts) {
      lines.push_back(fmt::format("{} {}={}", keyword, kept.variable, replace_all(folder, "{}", kept.name)));
    }
  }
  for (const auto& [name, value] : all.settings) {
    if (name == "HF_HUB_OFFLINE") {
      lines.emplace_back("# The model must be in the Hugging Face cache already.");
    }
    lines.push_back(value || keyword == "ENV"
                        ? fmt::format("{} {}={}", keyword, name, shell_quote(value.value_or("")))
                        : "unset " + name);
  }
  if (!all.arguments.empty()) {
    lines.push_back("# Add to the command: " + shell_command(all.arguments));
  }
  for (const std::string& line : all.python_lines) {
    lines.push_back("# Add to a .pth file in site-packages: " + line);
  }
}

Strings new_folder_names(const std::vector<Remedy>& remedies) {
  Strings names;
  for (const KeptFolder& folder : combine(remedies).folders) {
    if (!folder.lasts) {
      names.push_back(folder.name);
    }
  }
  return names;
}

std::string folder_list(const Strings& names, std::string_view folder) {
  Strings paths;
  for (const std::string& name : names) {
    paths.push_back(replace_all(folder, "{}", name));
  }
  return join(paths, " ");
}

/// Needs no shell, and expands nothing.
std::string exec_form(Strings words) {
  for (std::string& word : words) {
    word = '"' + replace_all(replace_all(printable(word), "\\", "\\\\"), "\"", "\\\"") + '"';
  }
  return fmt::format("[{}]", join(words, ", "));
}

/// `python -m compileall` would fail the build, since large packages hold a few files for other versions of
/// Python.
std::string compile_line(const Image& image) {
  // A prefix hides all bytecode that is installed, and an unknown image may have its packages elsewhere.
  const char* trees = image.user ? "sys.argv[1:]" : "sys.argv[1:] + sys.path[1:]";
  Strings words{
      image.python, image.sources.optimisation, "-c",
      fmt::format("import compileall, sys; [compileall.compile_dir(tree, quiet=2, workers=0) for tree in {}]",
                  trees)};
  std::erase(words, "");
  words.insert(words.end(), image.sources.trees.begin(), image.sources.trees.end());
  return "RUN " + exec_form(words);
}

bool is_compiled_in_build(const Remedy& remedy, const Image& image) {
  return remedy.kind == StartRemedy::bytecode && !image.has_packages_on_volume;
}

std::vector<Remedy> applied_by_variables(std::vector<Remedy> remedies, const Image& image) {
  std::erase_if(remedies, [&](const Remedy& remedy) { return is_compiled_in_build(remedy, image); });
  return remedies;
}

/// `steps` make the folders of the caches.
Strings image_lines(const std::vector<Remedy>& remedies, const Image& image, Strings steps) {
  if (any_where(remedies, [&](const Remedy& remedy) { return is_compiled_in_build(remedy, image); })) {
    if (!image.user) {
      steps.push_back(fmt::format("ENV {}={}", bytecode_prefix_variable, bytecode_for_any_user));
      steps.push_back(fmt::format("RUN mkdir -p {}", bytecode_for_any_user));
    }
    steps.push_back(compile_line(image));
    for (const std::string& tree : image.mounted_sources) {
      steps.push_back(
          fmt::format("# {} is on a volume, so compile it there, with python -m compileall.", tree));
    }
  }
  const bool needs_root = any_where(steps, [](const std::string& step) { return step.starts_with("RUN"); });
  if (needs_root && !image.user.value_or("").empty()) {
    steps.insert(steps.begin(), "USER 0");
    steps.push_back("USER " + *image.user);
  }
  const std::vector<Remedy> settings = applied_by_variables(remedies, image);
  add_settings(settings, "ENV", image.folder + "/{}", steps);
  for (const std::string& name : image.overridden) {
    if (any_where(steps, [&](const std::string& step) { return step.starts_with("ENV " + name + "="); })) {
      steps.push_back(fmt::format("# Remove {} from the options of `run`, which override ENV.", name));
    }
  }
  return steps;
}

/// A line break in a word would end a comment, and turn the rest into an instruction.
Strings as_single_lines(Strings lines) {
  for (std::string& line : lines) {
    line = printable(line);
  }
  return lines;
}

}  // namespace

Strings added_folders(const std::vector<Remedy>& remedies, const Image& image) {
  return new_folder_names(applied_by_variables(remedies, image));
}

Strings shell_lines(const std::vector<Remedy>& remedies, const std::string& fill) {
  constexpr std::string_view folder = R"("$CACHE/{}")";
  const Strings names = new_folder_names(remedies);
  Strings lines;
  if (!names.empty()) {
    lines.emplace_back(R"(CACHE="$HOME/.cache/kept"  # or any folder that lasts)");
  }
  add_settings(remedies, "export", folder, lines);
  if (!names.empty()) {
    lines.push_back("mkdir -p " + folder_list(names, folder));
  }
  if (!combine(remedies).folders.empty()) {
    lines.emplace_back("# Start it once, to fill the caches:");
    lines.push_back(fill);
  }
  return lines;
}

Strings dockerfile_lines(const std::vector<Remedy>& remedies, const Image& image, const std::string& fill) {
  const Strings names = added_folders(remedies, image);
  Strings steps;
  if (!names.empty()) {
    // A container may run as any user, and frameworks write to their caches even on a hit.
    steps.push_back("RUN mkdir -p -m 777 " + folder_list(names, image.folder + "/{}"));
  }
  Strings lines = image_lines(remedies, image, steps);
  if (!names.empty()) {
    lines.push_back(fmt::format("# Give every container one volume at {}, and fill it once:", image.folder));
    lines.push_back("#   " + fill);
  } else if (!combine(applied_by_variables(remedies, image)).folders.empty()) {
    lines.emplace_back("# Fill the cache again, in a container with its usual volumes:");
    lines.push_back("#   " + fill);
  }
  return as_single_lines(std::move(lines));
}

Strings baking_lines(const std::vector<Remedy>& remedies, const Image& image,
                     const std::string& context_folder) {
  Strings steps;
  if (!added_folders(remedies, image).empty()) {
    steps = {"# The caches hold this path, and any user must be able to write to them.",
             fmt::format("COPY --chmod=777 {}/ {}/", context_folder, image.folder)};
    if (image.is_read_only) {
      steps.push_back("VOLUME " + image.folder);
    }
  }
  return as_single_lines(image_lines(remedies, image, steps));
}

}  // namespace gpuprobe::trials

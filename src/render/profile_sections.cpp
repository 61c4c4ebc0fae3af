#include "gpuprobe/render/sections.hpp"

namespace gpuprobe::render {
namespace {

using Weight = Section::Weight;

std::string weights_note(const Profile& profile) {
  std::uint64_t bytes = 0;
  std::vector<const DataFile*> files;
  for (const DataFile& file : profile.data_files) {
    if (file.weights) {
      bytes += file.bytes;
      files.push_back(&file);
    }
  }
  if (files.empty()) {
    return "";
  }
  const DataFile& top = *files.front();
  Strings parts{fmt::format("{} from {}", format_decimal_bytes(bytes),
                            files.size() == 1 ? base_name(top.path) : counted(files.size(), "file"))};
  if (files.size() == 1 && top.bytes_per_second) {
    parts.push_back(format_rate(*top.bytes_per_second));
  }
  parts.push_back(top.page_cache ? "page cache"
                                 : "read from " + top.storage.value_or(Storage{.type = "disk"}).type);
  if (top.memory) {
    parts.emplace_back(name_of(*top.memory));
  }
  return join(parts, ", ");
}

std::string names_note(const CauseGroup& group, const Profile& profile) {
  constexpr std::size_t most_names = 3;
  if (group.kind == CauseKind::weights) {
    return weights_note(profile);
  }
  if (group.kind == CauseKind::cuda_start && profile.first_cuda_site) {
    return "first touched at " + *profile.first_cuda_site;
  }
  const Cause& first = *group.causes.front();
  if (group.causes.size() == 1 && first.name == group.label) {
    return first.detail.empty() ? "" : "called from " + first.detail;
  }
  Strings parts;
  for (const Cause* cause : group.causes) {
    const std::string name = starts_with_any(cause->name, {"/", "~"}) ? base_name(cause->name) : cause->name;
    if (!name.empty() && parts.size() < most_names && (parts.empty() || cause->time >= 0.1 * group.time)) {
      parts.push_back(group.causes.size() == 1 ? name
                                               : fmt::format("{} {}", name, format_duration(cause->time)));
    }
  }
  return join(parts, ", ");
}

std::string group_note(const CauseGroup& group, const Profile& profile) {
  Strings parts{names_note(group, profile)};
  if (const auto wait = group.main_wait()) {
    parts.push_back(wait_share_text(*wait, group.time));
  }
  std::erase(parts, "");
  return join(parts, "; ");
}

/// In order of time, with all that is small in a last row. Format 1.1 has no times, and so gets the order in
/// which a start usually goes.
Table cause_table(const Start& start, const Profile& profile) {
  const Millis whole = std::max(start.explained(), Millis(1e-9));
  std::vector<CauseGroup> groups = cause_groups(profile);
  // By when each would begin if it were in one piece, so imports precede a brief step that interrupts them.
  const auto order = [](const CauseGroup& group) {
    const std::optional<Millis>& middle = group.causes.front()->group_middle;
    return std::pair(middle ? *middle - group.time / 2 : Millis{}, group.kind);
  };
  std::stable_sort(groups.begin(), groups.end(),
                   [&](const CauseGroup& a, const CauseGroup& b) { return order(a) < order(b); });
  Table table{{text_column(""), number_column("time"), number_column("share"), text_column("")}};
  double offset = 0;
  const auto add = [&](const std::string& label, Millis time, const std::string& note) {
    table.rows.push_back({{label, format_duration(time), fmt::format("{:.0f}%", time / whole * 100)},
                          Table::Bar{offset, time / whole},
                          note.empty() ? " " : note});
    offset += time / whole;
  };
  Millis other{};
  for (const CauseGroup& group : groups) {
    const bool always_shown = group.kind == CauseKind::cuda_start || group.kind == CauseKind::nccl ||
                              group.kind == CauseKind::weights;
    if (always_shown || group.time >= 0.015 * whole) {
      add(group.label, group.time, group_note(group, profile));
    } else {
      other += group.time;
    }
  }
  if (other > Millis{}) {
    add("other", other, "");
  }
  return table;
}

std::string milestone_text(const Profile& profile) {
  Strings parts;
  for (const Milestone& milestone : profile.milestones) {
    parts.push_back(milestone.name + (milestone.at ? " at " + format_duration(*milestone.at) : " never"));
  }
  return fmt::format("Milestones: {}.", join(parts, "; "));
}

Table framework_cache_table(const Profile& profile) {
  Table table{{text_column("cache"), text_column("result"), number_column("gained"), text_column("mount"),
               path_column("directory")}};
  for (const FrameworkCache& cache : profile.caches) {
    const std::string medium = cache.ephemeral ? "the container" : cache.storage.value_or(Storage()).type;
    table.rows.push_back(
        {{cache.name.empty() ? "compiler output" : cache.name, std::string(name_of(cache.outcome)),
          std::to_string(cache.new_entries), medium, cache.directory.value_or("")}});
  }
  return table;
}

std::string server_label(const Profile& profile) {
  const auto server = profile.server ? profile.server->known() : std::nullopt;
  return server ? std::string(cuda::framework(*server).label) : "the server";
}

Table stage_table(const Profile& profile) {
  Table table{
      {text_column("stage"), path_column("process"), number_column("time"), text_column("largest part")}};
  for (const StageTime& stage : profile.stages) {
    const bool says_more = stage.main_cause != stage.name && stage.main_cause != server_label(profile) &&
                           stage.main_time < stage.time;
    if (stage.time >= Millis(100)) {
      table.rows.push_back(
          {{stage.name, stage.process, format_duration(stage.time),
            says_more ? fmt::format("{} {}", stage.main_cause, format_duration(stage.main_time)) : ""}});
    }
  }
  return table;
}

Table process_table(const Profile& profile) {
  Table table{{path_column("process"), number_column("pid"), number_column("from"), number_column("to"),
               number_column("imports"), number_column("delay"), number_column("late by")}};
  const auto unless_zero = [](Millis time) { return time > Millis{} ? format_duration(time) : ""; };
  for (const Lane& lane : profile.lanes) {
    table.rows.push_back(
        {{lane.name, std::to_string(lane.pid), format_duration(lane.start), format_duration(lane.end),
          unless_zero(lane.imports), unless_zero(lane.delay), unless_zero(lane.late_by)}});
  }
  return table;
}

Table import_table(const Profile& profile) {
  Table table{{text_column("package"), number_column("own"), number_column("with its imports"),
               text_column("imported by"), path_column("at")}};
  for (const Import& import : profile.imports) {
    table.rows.push_back(
        {{import.late ? import.module + " (late)" : import.package, format_duration(import.own),
          format_duration(import.total), import.importer, import.site}});
  }
  return table;
}

Table function_table(const Profile& profile) {
  Table table{{path_column("function"), number_column("time"), path_column("largest part")}};
  for (const SlowFunction& function : profile.functions) {
    table.rows.push_back({{function_label(function), format_duration(function.time), function.innermost}});
  }
  return table;
}

Table data_file_table(const Profile& profile) {
  Table table{{path_column("file"), number_column("bytes"), number_column("rate"), number_column("time"),
               text_column("from"), text_column("mount"), text_column("to the GPU")}};
  for (const DataFile& file : profile.data_files) {
    table.rows.push_back(
        {{file.path, format_decimal_bytes(file.bytes),
          file.bytes_per_second ? format_rate(*file.bytes_per_second) : "", format_duration(file.time),
          file.page_cache ? "page cache" : "storage", file.storage.value_or(Storage()).type,
          file.memory ? fmt::format("{}, {}", format_decimal_bytes(file.gpu_bytes), name_of(*file.memory))
                      : ""}});
  }
  return table;
}

Table wait_table(const Profile& profile) {
  Table table{{text_column("waited for"), path_column(""), number_column("time"), path_column("in"),
               text_column("holder")}};
  for (const LongWait& wait : profile.waits) {
    table.rows.push_back({{replace_all(name_of(wait.kind), "_", " "), wait.object, format_duration(wait.time),
                           wait.site, wait.holder}});
  }
  return table;
}

}  // namespace

const Profile* first_profile(const Report& report) {
  const bool has_start = report.command == Command::run && report.run && !report.run->starts.empty();
  return has_start && report.run->starts.front().profile ? &*report.run->starts.front().profile : nullptr;
}

void add_profile_sections(const Start& start, const Profile& profile, Document& document) {
  constexpr std::size_t most_rows = 20;
  const auto add = [&](const std::string& title, Weight weight, Table table) {
    add_table(document.sections.emplace_back(Section{title, {}, weight}), std::move(table), most_rows);
  };
  Section time{"Where the time went", {}, Weight::main};
  add_table(time, cause_table(start, profile));
  if (!profile.milestones.empty()) {
    time.blocks.emplace_back(Paragraph{milestone_text(profile)});
  }
  if (profile.guessed >= 0.1 * start.explained() && profile.guessed > Millis{}) {
    time.blocks.emplace_back(
        Paragraph{fmt::format("{} is a guess: a process waited for something unknown, and the time was "
                              "charged to its busiest thread or child.",
                              format_duration(profile.guessed))});
  }
  time.blocks.emplace_back(Lanes{profile.lanes, profile.milestones, start.wall});
  if (!profile.call_tree.empty()) {
    time.blocks.emplace_back(Icicle{profile.call_tree, start.explained()});
  }
  document.sections.push_back(std::move(time));
  if (!profile.stages.empty()) {
    add("Stages of " + server_label(profile), Weight::detail, stage_table(profile));
  }
  add("Caches", Weight::detail, framework_cache_table(profile));
  const bool has_ranks_or_workers =
      any_where(profile.lanes, [](const Lane& lane) { return lane.rank || lane.repeats_imports; });
  add("Processes", has_ranks_or_workers ? Weight::detail : Weight::appendix, process_table(profile));
  add("Imports", Weight::appendix, import_table(profile));
  add("Functions", Weight::appendix, function_table(profile));
  add("Weights and other large files", Weight::appendix, data_file_table(profile));
  add("Waits", Weight::appendix, wait_table(profile));
}

}  // namespace gpuprobe::render

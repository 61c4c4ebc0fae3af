#include "gpuprobe/render/sections.hpp"
#include "gpuprobe/render/trial_sections.hpp"

namespace gpuprobe::render {
namespace {

std::string spread_of(const PhaseTimes& phase) {
  if (phase.later.size() < 2 || !phase.median) {
    return "";
  }
  const auto [low, high] = std::minmax_element(phase.later.begin(), phase.later.end());
  return "±" + format_duration((*high - *low) / 2);
}

std::string later_median(const PhaseTimes& phase) {
  return phase.later.empty() ? "" : duration_or_blank(phase.median);
}

Table waterfall(const Report& report, const Gpu& gpu, Millis start) {
  const Millis whole = std::max(start + total_jit(report, gpu.arch), Millis(1e-9));
  Table table{{path_column(""), number_column("first run"), number_column("share"), number_column("later"),
               number_column("spread")}};
  double offset = 0;
  const auto add = [&](const std::string& label, Millis time, const PhaseTimes& runs = {}) {
    table.rows.push_back(
        {{label, format_duration(time), format_percent(time / whole), later_median(runs), spread_of(runs)},
         Table::Bar{offset, time / whole}});
    offset += time / whole;
  };
  for (const Phase name : cold_start_parts) {
    const PhaseTimes* part = find_phase(gpu, name);
    if (part != nullptr && part->first) {
      add(phase_label(name), *part->first, *part);
    }
  }
  constexpr std::size_t most_files = 6;
  std::size_t files = 0;
  Millis others{};
  for (const File& file : report.files) {
    const JitCost* cost = startup_jit(file, gpu.arch);
    if (cost == nullptr) {
      continue;
    }
    ++files;
    if (files <= most_files) {
      add(fmt::format("{} JIT{}", base_name(file.path), cost->basis == Basis::estimated ? " (est.)" : ""),
          cost->time);
    } else {
      others += cost->time;
    }
  }
  if (files > most_files) {
    add("JIT of " + counted(files - most_files, "more file"), others);
  }
  return table;
}

/// The phases that the waterfall does not show, which is all of them where there is none.
Table other_phases(const Gpu& gpu, bool has_waterfall) {
  Table table{{text_column(""), number_column("first run"), number_column("later"), number_column("spread")}};
  for (const PhaseInfo& known : all_phases()) {
    const bool in_waterfall =
        has_waterfall && (known.phase == Phase::cold_start || includes(cold_start_parts, known.phase));
    const PhaseTimes* timed = find_phase(gpu, known.phase);
    if (timed == nullptr || in_waterfall) {
      continue;
    }
    const std::string label(known.label);
    if (timed->skipped) {
      table.rows.push_back({.cells = {label}, .note = "skipped: " + *timed->skipped});
    } else {
      table.rows.push_back(
          {{label, duration_or_blank(timed->first), later_median(*timed), spread_of(*timed)}});
    }
  }
  return table;
}

std::string allocation_label(const Allocation& allocation) {
  return allocation.kind == AllocationKind::device_held ? "device, another held" : allocation.kind.str();
}

Table allocation_table(const Gpu& gpu) {
  Table table{{text_column("steady allocation"), number_column("size"), number_column("median"),
               number_column("p99"), number_column("free"), number_column("p99")}};
  std::vector<Allocation> sorted = gpu.allocations;
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const Allocation& a, const Allocation& b) { return a.kind < b.kind; });
  for (const Allocation& one : sorted) {
    table.rows.push_back({{allocation_label(one), format_bytes(one.size_bytes),
                           format_duration(one.allocate.median), format_duration(one.allocate.p99),
                           format_duration(one.free.median), format_duration(one.free.p99)}});
  }
  return table;
}

Section gpu_section(const Report& report, const Gpu& gpu) {
  Section section{gpu_heading(report, gpu)};
  if (gpu.summary != report.summary) {
    section.blocks.emplace_back(Paragraph{gpu.summary});
  }
  const auto start = first_run(gpu, Phase::cold_start);
  if (start) {
    add_table(section, waterfall(report, gpu, *start));
  }
  add_table(section, other_phases(gpu, start.has_value()));
  add_table(section, allocation_table(gpu));
  Strings notes;
  if (gpu.context_memory_bytes) {
    notes.push_back(fmt::format("A context takes {}{} of GPU memory.",
                                gpu.context_memory_basis == Basis::estimated ? "an estimated " : "",
                                format_bytes(*gpu.context_memory_bytes)));
  }
  if (report.runtime && report.runtime->version && start) {
    notes.push_back(fmt::format("cudaMalloc is that of CUDA {}.", report.runtime->version->str()));
  }
  if (!notes.empty()) {
    section.blocks.emplace_back(Paragraph{join(notes, " ")});
  }
  return section;
}

Table overview(const Report& report) {
  Table table{{text_column("GPU"), text_column("model"), number_column("cold start"), number_column("later"),
               number_column("context"), number_column("memory")}};
  for (const Gpu& gpu : report.gpus) {
    table.rows.push_back(
        {{std::to_string(gpu.index), gpu.name, duration_or_blank(first_run(gpu, Phase::cold_start)),
          duration_or_blank(typical_run(gpu, Phase::cold_start)),
          duration_or_blank(typical_run(gpu, Phase::context_create)),
          gpu.context_memory_bytes ? format_bytes(*gpu.context_memory_bytes) : ""}});
  }
  return table;
}

std::string time_effect(const Comparison& time, Basis basis) {
  if (time.change == Change::inconclusive) {
    return "no effect";
  }
  return fmt::format("{} {}{}", time.change == Change::faster ? "saves" : "costs",
                     basis == Basis::estimated ? "est. " : "",
                     format_duration(std::chrono::abs(time.before - time.after)));
}

std::string memory_effect(std::int64_t saved_bytes) {
  if (saved_bytes == 0) {
    return "no effect";
  }
  // The most negative number can be negated only as an unsigned one.
  const auto bytes = static_cast<std::uint64_t>(saved_bytes);
  return saved_bytes > 0 ? "saves " + format_bytes(bytes) : "costs " + format_bytes(0 - bytes);
}

Table::Row trial_row(const Trial& trial) {
  if (!trial.time) {
    return {.cells = {trial.label}, .note = "not tried: " + trial.skipped.value_or("")};
  }
  return {{trial.label, format_duration(trial.time->before), format_duration(trial.time->after),
           time_effect(*trial.time, trial.basis), memory_effect(trial.memory_saved_bytes.value_or(0))}};
}

/// Each remedy that saves time at a cost, with its lines.
std::vector<Block> priced_remedies(const WhatIf& what_if) {
  std::vector<Block> blocks;
  for (const Trial& trial : what_if.trials) {
    if (trial.price && trial.time && trial.time->change == Change::faster) {
      append(blocks, priced_remedy(trial.label, *trial.time, *trial.price, trial.commands));
    }
  }
  return blocks;
}

}  // namespace

void add_init_sections(const Report& report, Document& document) {
  if (report.gpus.size() > 1) {
    document.sections.push_back({"All GPUs, without the files' JIT", {overview(report)}});
  }
  for (const Gpu& gpu : report.gpus) {
    document.sections.push_back(gpu_section(report, gpu));
  }
}

void add_what_if_sections(const Report& report, Document& document) {
  add_start_trial_sections(report, document);
  for (const WhatIf& what_if : report.what_if) {
    Section section{"What if, on " + gpu_label(what_if.gpu), {}, Section::Weight::main};
    Table table{{text_column("remedy"), number_column("without"), number_column("with"), text_column("time"),
                 text_column("GPU memory")}};
    Strings notes;
    for (const Trial& trial : what_if.trials) {
      table.rows.push_back(trial_row(trial));
      if (trial.name == RemedyKind::one_queue && trial.stream_slowdown) {
        notes.push_back(fmt::format("With one work queue, work on 8 streams takes {:.1f} times as long.",
                                    *trial.stream_slowdown));
      }
    }
    if (what_if.combined) {
      table.rows.push_back(trial_row(*what_if.combined));
    }
    const std::vector<Block> priced = priced_remedies(what_if);
    if (what_if.combined) {
      notes.emplace_back("These lines were measured together, as the last row:");
    } else {
      notes.emplace_back(priced.empty() ? "No remedy helps on this machine."
                                        : "Only remedies with side effects help.");
    }
    add_table(section, table);
    section.blocks.emplace_back(Paragraph{join(notes, " ")});
    if (what_if.combined) {
      section.blocks.emplace_back(Commands{what_if.combined->commands});
    }
    append(section.blocks, priced);
    document.sections.push_back(std::move(section));
  }
}

}  // namespace gpuprobe::render

#include "gpuprobe/diagnose/run_rules.hpp"
#include "gpuprobe/report/thresholds.hpp"

namespace gpuprobe::diagnose {
namespace {

std::string import_evidence(const Import& import) {
  std::string text =
      fmt::format("{}: {}", import.late ? import.module : import.package, format_duration(import.own));
  if (import.total >= 1.2 * import.own) {
    text += fmt::format(", or {} with what it imports", format_duration(import.total));
  }
  text += import.late ? "; imported late" : "; imported";
  if (!import.importer.empty()) {
    text += " by " + import.importer;
  }
  return text + (import.site.empty() ? "." : " at " + import.site + ".");
}

CauseGroup import_group(const Profile& profile) {
  CauseGroup group{CauseKind::import};
  for (const Cause& cause : profile.causes) {
    if (cause.kind == CauseKind::import) {
      group.add(cause);
    }
  }
  return group;
}

void add_garbage_finding(const Start& start, const Profile& profile, Findings& findings) {
  const Millis time = time_waited(import_group(profile).waited, WaitedFor::garbage_collector);
  if (is_notable(time, start)) {
    findings.push_back(make_finding(
        Code::garbage_collection, "Python",
        fmt::format("Python's garbage collector ran for {} during imports", format_duration(time)),
        {"That time is a part of the imports."}));
    Finding& finding = findings.back();
    finding.time = time;
    const cuda::SettingInfo& setting = cuda::setting_info(cuda::SettingId::gc_threshold);
    finding.remedy += fmt::format(
        " If you cannot change the program, put the line `{}` into a file gc.pth in site-packages. Cost: {}.",
        setting.python_line, setting.cost);
  }
}

void add_import_finding(const Start& start, const Profile& profile, Findings& findings) {
  constexpr std::size_t most_packages = 5;
  const Millis time = time_of_kind(profile, CauseKind::import);
  const Cause* top =
      first_where(profile.causes, [](const Cause& cause) { return cause.kind == CauseKind::import; });
  if (!is_notable(time, start) || top == nullptr) {
    return;
  }
  Strings evidence;
  for (const Import& import : profile.imports) {
    const bool leading = evidence.size() < most_packages && import.own >= 0.03 * time;
    if (leading || (import.late && import.importer != import.package && is_notable(import.own, start))) {
      evidence.push_back(import_evidence(import));
    }
  }
  Millis all_imports{};
  for (const Import& import : profile.imports) {
    all_imports += import.own;
  }
  if (all_imports > 1.1 * time) {
    evidence.push_back(
        fmt::format("These include {} that counts under other causes, such as a compiler's own imports.",
                    format_duration(all_imports - time)));
  }
  if (const auto wait = import_group(profile).main_wait()) {
    evidence.push_back(fmt::format("The imports are {}.", wait_share_text(*wait, time)));
  }
  const std::string place = top->detail.empty() ? "" : " at " + top->detail;
  findings.push_back(
      costly_finding(Code::slow_import, top->name,
                     fmt::format("imports take {}, of which {} for {}{}", format_duration(time),
                                 format_duration(top->time), top->name, place),
                     evidence, time, thresholds::long_host_time));
}

/// A server starts its processes itself, so only its own setting changes how.
void advise_on_server_workers(const Profile& profile, Finding& finding) {
  const SettingRemedy* fork = first_where(
      profile.remedies, [](const SettingRemedy& one) { return one.id == cuda::SettingId::vllm_fork; });
  if (fork == nullptr) {
    finding.remedy =
        fmt::format("{} has no setting that forks these processes. Bytecode shortens their imports.",
                    cuda::framework(profile.server.value().known().value()).label);
  } else if (fork->skipped) {
    finding.remedy = fmt::format("Forking them is not an option here: {}.", *fork->skipped);
  } else {
    finding.evidence.push_back(
        fmt::format("The parent made no CUDA call before that, so it can fork, which removes {}.",
                    format_duration(fork->time)));
    finding.remedy = "Have vLLM fork. If a launch script sets this to spawn, change it there:";
    finding.commands = {"export " + cuda::setting_text(cuda::setting_info(cuda::SettingId::vllm_fork))};
  }
}

bool is_server_process(const Lane& lane, const Profile& profile) {
  return profile.server &&
         any_where(cuda::framework(profile.server->known().value()).roles,
                   [&](const cuda::ProcessRole& role) { return lane.name.starts_with(role.label); });
}

void add_repeated_imports_finding(const Start& start, const Profile& profile, Findings& findings) {
  std::vector<const Lane*> workers;
  Millis delay{};
  Millis longest{};
  for (const Lane& lane : profile.lanes) {
    if (lane.repeats_imports) {
      workers.push_back(&lane);
      delay += std::min(lane.delay, lane.imports);
      longest = std::max(longest, lane.imports);
    }
  }
  if (is_notable(delay, start)) {
    findings.push_back(costly_finding(
        Code::repeated_imports, workers.front()->name,
        fmt::format("{} repeated the parent's imports, which delayed the start by {}",
                    counted(workers.size(), "worker"), format_duration(delay)),
        {fmt::format("Each {} spent up to {} on imports.", workers.front()->name, format_duration(longest))},
        delay, thresholds::long_wait));
    if (is_server_process(*workers.front(), profile)) {
      advise_on_server_workers(profile, findings.back());
    }
  }
}

void add_bytecode_finding(const Start& start, const Profile& profile, Findings& findings) {
  if (!is_notable(profile.source_compilation, start)) {
    return;
  }
  Finding finding = costly_finding(Code::no_bytecode, "Python",
                                   fmt::format("Python spent {} compiling modules that have no .pyc files",
                                               format_duration(profile.source_compilation)),
                                   {"That time is a part of the imports."}, profile.source_compilation,
                                   thresholds::long_wait);
  if (includes(profile.bytecode_settings, "PYTHONDONTWRITEBYTECODE")) {
    finding.evidence.emplace_back("PYTHONDONTWRITEBYTECODE is set, so nothing is kept for the next start.");
  } else {
    finding.evidence.emplace_back(
        "Python keeps the result only where it can write, and a new container starts without it.");
  }
  if (includes(profile.bytecode_settings, "PYTHONPYCACHEPREFIX")) {
    finding.evidence.emplace_back(
        "PYTHONPYCACHEPREFIX is set, so bytecode in __pycache__ is ignored. Compile with the same setting, "
        "or unset it.");
  } else {
    finding.remedy +=
        " If you cannot change it, set PYTHONPYCACHEPREFIX=/cache/bytecode on a volume, without "
        "PYTHONDONTWRITEBYTECODE. To compile them:";
  }
  finding.commands = {
      R"(python -c 'import sys; print(*sys.path[1:], sep="\n")' | python -m compileall -qq -j 0 -i -)"};
  findings.push_back(std::move(finding));
}

Finding function_finding(const SlowFunction& function) {
  Strings evidence{function.line ? fmt::format("That is line {} of {}.", *function.line, function.file)
                                 : fmt::format("That is in {}.", function.file)};
  if (!function.innermost.empty()) {
    evidence.push_back(fmt::format("The largest part is spent in {}.", function.innermost));
  }
  Finding finding = costly_finding(
      Code::slow_function, function.file,
      fmt::format("{} takes {}", function_label(function), format_duration(function.time)), evidence,
      function.time - time_waited(function.waited, WaitedFor::core), thresholds::long_host_time);
  Millis blocked{};
  for (const WaitShare& share : function.waited) {
    blocked += share.kind != WaitedFor::core ? share.time : Millis{};
    if (share.time >= 0.2 * function.time) {
      finding.evidence.push_back(fmt::format("It is {}.", wait_share_text(share, function.time)));
    }
  }
  if (2 * blocked > *finding.time) {
    finding.remedy =
        "It waits more than it works, and the reason is unknown. Look at what that call waits for.";
  } else if (!function.package.empty()) {
    finding.remedy = fmt::format("That is {}'s own code, and gpuprobe knows no setting that shortens it.",
                                 function.package);
  }
  return finding;
}

void add_function_findings(const Start& start, const Profile& profile, Findings& findings) {
  for (const SlowFunction& function : profile.functions) {
    // Nothing can be done about the many small steps of a package; the time table names them.
    const bool can_be_acted_on = !function.scattered || function.package.empty();
    if (can_be_acted_on && is_notable(function.time - time_waited(function.waited, WaitedFor::core), start)) {
      findings.push_back(function_finding(function));
    }
  }
}

}  // namespace

Findings host_code_findings(const Start& start, const Profile& profile) {
  Findings findings;
  add_import_finding(start, profile, findings);
  add_repeated_imports_finding(start, profile, findings);
  add_bytecode_finding(start, profile, findings);
  add_garbage_finding(start, profile, findings);
  add_function_findings(start, profile, findings);
  append(findings, server_setting_findings(start, profile));
  return findings;
}

}  // namespace gpuprobe::diagnose

#include <set>

#include "gpuprobe/diagnose/rules.hpp"

namespace gpuprobe {
namespace {

Millis host_time(const Start& start) {
  return share_of(start, phase::host_work).startup + share_of(start, phase::library_load).startup +
         share_of(start, phase::waiting).startup;
}

bool mostly_host(const Start& start) { return host_time(start) >= 0.7 * start.startup(); }

std::string will_pay_again(const Run& run) {
  if (run.starts.size() > 1) {
    const Start& next = run.starts[1];
    const Millis again = share_of(next, phase::ptx_jit).total;
    return again > Millis{} ? fmt::format("The next start paid again: {}.", format_duration(again))
                            : "The next start hit the cache and compiled nothing.";
  }
  if (run.cold) {
    return "--cold gave it an empty private cache, so this is what a first start pays.";
  }
  const std::uint64_t stores = run.starts.front().cache_stores;
  return stores != 0
             ? fmt::format(
                   "The driver wrote {} to its cache, so the next start should not pay again while that "
                   "cache lasts.",
                   counted(stores, "entry"))
             : "The driver was not seen to write to its cache, so the next start will probably pay again.";
}

Finding observed_jit_finding(const Report& report, const Run& run, const Compilation& jit) {
  Finding finding = make_finding("ptx-jit", jit.source.value_or("PTX"),
                                 "the driver compiled PTX that is in no file on the list of loaded ones");
  const File* file = first_where(report.files, [&](const File& one) { return one.path == jit.source; });
  if (const Target* target =
          file != nullptr ? first_where(file->targets, [](const Target& one) { return one.jit.has_value(); })
                          : nullptr) {
    finding = jit_finding(report, *file, *target);
    finding.evidence.resize(1);
  } else if (jit.candidates.empty()) {
    finding.summary = "the driver compiled PTX that the program made or read at run time";
    finding.remedy = "Hand the driver a cubin in place of PTX, or keep the JIT cache between runs.";
  } else {
    finding.summary = "the driver compiled PTX of one of " + counted(jit.candidates.size(), "loaded file");
    finding.evidence = {fmt::format("These need JIT here: {}.", listing(jit.candidates, 5))};
  }
  finding.evidence.push_back(fmt::format("The driver's compiler ran for {}{} (measured).",
                                         format_duration(jit.time), jit.call ? ", inside " + *jit.call : ""));
  finding.evidence.push_back(will_pay_again(run));
  finding.severity = jit.time >= Seconds(1) ? Severity::error : Severity::warning;
  return finding;
}

std::optional<Finding> compile_finding(const Start& start) {
  const Millis time = share_of(start, phase::runtime_compile).total;
  Strings names;
  Strings evidence;
  for (const Compilation& compilation : start.compilations) {
    if (compilation.kind != Compilation::Kind::ptx_jit) {
      names.push_back(compilation.source.value_or(""));
      evidence.push_back(fmt::format(
          "{}: {} {}.", names.back(), format_duration(compilation.time),
          compilation.count == 0
              ? "(sampled)"
              : "in " + counted(compilation.count,
                                compilation.kind == Compilation::Kind::child ? "process" : "call")));
    }
  }
  if (names.empty()) {
    return std::nullopt;
  }
  const Millis gpu_work = share_of(start, phase::gpu_work).total;
  if (start.launches.count != 0) {
    evidence.push_back(fmt::format("Launching, copying and waiting for the GPU took {} in all.",
                                   format_duration(gpu_work + share_of(start, phase::first_launch).total)));
  }
  Finding finding = make_finding(
      "runtime-compile", names.front(),
      fmt::format("{} went to compiling with {}", format_duration(time), listing(names, 3)), evidence);
  finding.severity =
      time >= Seconds(1) || (time >= Millis(100) && time > gpu_work) ? Severity::warning : Severity::info;
  return finding;
}

Findings stray_context_findings(const Start& start) {
  std::map<std::string, std::vector<const Context*>> by_creator;
  for (const Context& context : start.contexts) {
    // A run that was cut short may not have come to the work yet.
    if (!context.used && start.exit_status == 0) {
      by_creator[context.creator.value_or("an unknown caller")].push_back(&context);
    }
  }
  Findings findings;
  for (const auto& [creator, contexts] : by_creator) {
    std::set<int> pids;
    std::set<int> gpus;
    Millis time{};
    std::uint64_t memory = 0;
    for (const Context* context : contexts) {
      pids.insert(context->pid);
      gpus.insert(context->gpu);
      time += context->duration;
      memory += context->memory_bytes.value_or(0);
    }
    findings.push_back(make_finding(
        "stray-context", creator,
        fmt::format("{} made {} that did no work", base_name(creator), counted(contexts.size(), "context")),
        {fmt::format("They were made by {} in {}, on {}.", contexts.front()->call,
                     counted(pids.size(), "process"), counted(gpus.size(), "GPU")),
         fmt::format("Together they took {}{}.", format_duration(time),
                     memory != 0 ? " and an estimated " + format_bytes(memory) + " of GPU memory" : "")}));
  }
  return findings;
}

bool is_cuda_library(const std::string& path) {
  const std::string name = base_name(path);
  constexpr std::array families{"libcublas",   "libcudnn",    "libcufft", "libcusolver",
                                "libcusparse", "libcutensor", "libnccl",  "libnvinfer"};
  return std::any_of(families.begin(), families.end(),
                     [&](const char* family) { return name.starts_with(family); });
}

void add_host_findings(const Start& start, Findings& findings) {
  Strings evidence;
  Millis in_cuda_libraries{};
  for (const HostObject& object : start.host_objects) {
    const std::string figures = fmt::format("{}: {} of CPU time, {} waiting (sampled).", object.path,
                                            format_duration(object.cpu), format_duration(object.waiting));
    if (is_cuda_library(object.path)) {
      in_cuda_libraries += object.wall - object.waiting;
      if (object.cpu >= Seconds(1)) {
        findings.push_back(make_finding(
            "library-warmup", object.path,
            fmt::format("{} used {} of CPU time", base_name(object.path), format_duration(object.cpu)),
            {figures}));
      }
    } else if (evidence.size() < 3 && object.wall >= 0.05 * host_time(start)) {
      evidence.push_back(figures);
    }
  }
  const Millis time = host_time(start);
  if (time < Seconds(1) || time - in_cuda_libraries < 0.7 * start.startup() || !start.blind_spots.empty()) {
    return;
  }
  const HostObject* top =
      first_where(start.host_objects, [](const HostObject& object) { return !is_cuda_library(object.path); });
  findings.push_back(
      make_finding("host-startup", top != nullptr ? top->path : "command",
                   fmt::format("CUDA is not the cause: {} of {} went to the host{}", format_duration(time),
                               format_duration(start.startup()),
                               top != nullptr ? ", most of all to " + base_name(top->path) : ""),
                   evidence));
  findings.back().severity = time >= Seconds(10) ? Severity::warning : Severity::info;
}

Finding call_error_finding(const Report& report, const CallError& error) {
  const std::string detail = fmt::format("{} returned {} in process {}", error.call, error.code, error.pid);
  if (error.after_fork && error.code == 3) {
    return make_finding("fork-after-init", "command",
                        "a process that was forked after cuInit tried to use CUDA", {detail + "."});
  }
  if (error.code != 209 && error.code != 222 && error.code != 223) {
    return explain_failure(report, {.phase = error.call == "cuInit" ? phase::driver_init : "the command",
                                    .code = error.code,
                                    .detail = detail});
  }
  Strings files;
  for (const File& file : report.files) {
    if (first_where(file.targets,
                    [](const Target& target) { return target.verdict == Verdict::unsupported; }) != nullptr) {
      files.push_back(file.path);
    }
  }
  Finding finding = make_finding(error.code == 222 ? "ptx-too-new" : "no-kernel-image",
                                 files.size() == 1 ? files.front() : "command",
                                 error.code == 222 ? "the program's PTX is too new for the driver"
                                                   : "the program has no code that loads on this GPU",
                                 {detail + "."});
  if (!files.empty()) {
    finding.evidence.push_back(fmt::format("Of the loaded files, {} cannot load here.", listing(files, 5)));
  }
  return finding;
}

void add_ending_findings(const Report& report, const Start& start, Findings& findings) {
  for (const CallError& error : start.errors) {
    Finding finding = call_error_finding(report, error);
    finding.severity = start.exit_status != 0 ? Severity::error : Severity::warning;
    if (first_where(findings, [&](const Finding& earlier) { return earlier.summary == finding.summary; }) ==
        nullptr) {
      findings.push_back(std::move(finding));
    }
  }
  if (start.exit_status != 0) {
    findings.push_back(
        make_finding("command-failed", "command",
                     start.signal ? fmt::format("the command was killed by signal {}", *start.signal)
                                  : fmt::format("the command exited with status {}", start.exit_status),
                     {fmt::format("That was after {}{}.", format_duration(start.wall),
                                  start.last_activity ? ", during " + *start.last_activity : "")}));
  }
}

std::string main_cost(const Start& start) {
  const auto largest = std::max_element(start.shares.begin(), start.shares.end(),
                                        [](const Share& a, const Share& b) { return a.startup < b.startup; });
  if (largest == start.shares.end()) {
    return "";
  }
  if (mostly_host(start) && start.blind_spots.empty()) {
    return fmt::format(
        " {} of it is on the host{}.", format_duration(host_time(start)),
        start.host_objects.empty() ? "" : ", most of all in " + base_name(start.host_objects.front().path));
  }
  const bool jit = largest->phase == phase::ptx_jit;
  Strings sources;
  for (const Compilation& compilation : start.compilations) {
    if (compilation.source && (compilation.kind == Compilation::Kind::ptx_jit) == jit) {
      sources.push_back(base_name(*compilation.source));
    }
  }
  if (sources.empty() || (!jit && largest->phase != phase::runtime_compile)) {
    return fmt::format(" The largest part is {}: {}.", phase_label(largest->phase),
                       format_duration(largest->startup));
  }
  return fmt::format(" {} of it is compiling {} {}.", format_duration(largest->startup),
                     jit ? "PTX from" : "with", listing(sources, 3));
}

}  // namespace

Findings run_findings(const Report& report) {
  Findings findings;
  if (!report.run || report.run->starts.empty()) {
    return findings;
  }
  const Start& start = report.run->starts.front();
  for (const Compilation& compilation : start.compilations) {
    if (compilation.kind == Compilation::Kind::ptx_jit) {
      findings.push_back(observed_jit_finding(report, *report.run, compilation));
    }
  }
  if (auto finding = compile_finding(start)) {
    findings.push_back(std::move(*finding));
  }
  for (Finding& finding : stray_context_findings(start)) {
    findings.push_back(std::move(finding));
  }
  add_host_findings(start, findings);
  if (const Millis pinning = share_of(start, phase::pinned_allocation).total; pinning >= Millis(500)) {
    findings.push_back(
        make_finding("slow-pinning", "command", "pinning host memory took " + format_duration(pinning),
                     {fmt::format("The timed calls pinned {}.", format_bytes(start.pinned_bytes))}));
  }
  const Start* failed =
      first_where(report.run->starts, [](const Start& one) { return one.exit_status != 0; });
  add_ending_findings(report, failed != nullptr ? *failed : start, findings);
  if (!start.blind_spots.empty()) {
    findings.push_back(
        make_finding("trace-incomplete", "command", "CUDA activity may have been missed", start.blind_spots));
  } else if (!start.cuda_seen) {
    findings.push_back(
        make_finding("no-cuda-activity", "command", "the command never called the CUDA driver",
                     {fmt::format("The tracer ran in {}.", counted(start.processes.size(), "program"))}));
  }
  return findings;
}

std::string run_summary(const Run& run) {
  if (run.starts.empty()) {
    return "The command was not started.";
  }
  const Start& start = run.starts.front();
  std::string text;
  if (start.first_kernel) {
    text = fmt::format("The first kernel {} after {}.", start.kernel_awaited ? "finished" : "was launched",
                       format_duration(*start.first_kernel));
  } else {
    const char* seen = start.cuda_seen ? "launched no kernel" : "made no CUDA call";
    text = fmt::format("The command ran for {} and {}.", format_duration(start.wall),
                       start.blind_spots.empty() ? seen : "could not be traced in full");
  }
  text += main_cost(start);
  if (const auto compiling = compile_finding(start);
      compiling && compiling->severity == Severity::warning && !contains(text, "compiling with")) {
    text += fmt::format(" {}.", compiling->summary);
  }
  if (run.starts.size() > 1) {
    text += fmt::format(" The next start took {}.", format_duration(run.starts[1].startup()));
  }
  if (start.last_activity) {
    text += fmt::format(" It was {} during {}.", start.ending == Ending::until ? "stopped" : "killed",
                        *start.last_activity);
  }
  return text;
}

}  // namespace gpuprobe

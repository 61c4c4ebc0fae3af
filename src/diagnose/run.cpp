#include <set>

#include "gpuprobe/diagnose/run_rules.hpp"

namespace gpuprobe::diagnose {
namespace {

Millis host_time(const Start& start) {
  return share_of(start, Phase::host_work).startup + share_of(start, Phase::library_load).startup +
         share_of(start, Phase::waiting).startup;
}

/// The CUDA error that a failed start may be put down to.
const CallError* fatal_error(const Start& start) {
  return start.exit_status != 0 && !start.errors.empty() ? &start.errors.front() : nullptr;
}

bool mostly_host(const Start& start) { return host_time(start) >= 0.7 * start.startup(); }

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
  constexpr std::array families{"libcublas",   "libcudnn",    "libcufft", "libcusolver",
                                "libcusparse", "libcutensor", "libnccl",  "libnvinfer"};
  return starts_with_any(base_name(path), families);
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
  if (time < Seconds(1) || time - in_cuda_libraries < 0.7 * start.startup() || !start.blind_spots.empty() ||
      fatal_error(start) != nullptr) {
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
  const bool jit = largest->phase == Phase::ptx_jit;
  Strings sources;
  for (const Compilation& compilation : start.compilations) {
    if (compilation.source && (compilation.kind == Compilation::Kind::ptx_jit) == jit) {
      sources.push_back(base_name(*compilation.source));
    }
  }
  if (sources.empty() || (!jit && largest->phase != Phase::runtime_compile)) {
    return fmt::format(" The largest part is {}: {}.", phase_label(largest->phase),
                       format_duration(largest->startup));
  }
  return fmt::format(" {} of it is compiling {} {}.", format_duration(largest->startup),
                     jit ? "PTX from" : "with", listing(sources, 3));
}

}  // namespace

Findings run_findings(const Report& report) {
  if (!report.run || report.run->starts.empty()) {
    return {};
  }
  const Start& start = report.run->starts.front();
  Findings findings = compilation_findings(report, *report.run);
  for (Finding& finding : stray_context_findings(start)) {
    findings.push_back(std::move(finding));
  }
  add_host_findings(start, findings);
  if (const Millis pinning = share_of(start, Phase::pinned_allocation).total; pinning >= Millis(500)) {
    findings.push_back(
        make_finding("slow-pinning", "command", "pinning host memory took " + format_duration(pinning),
                     {fmt::format("The timed calls pinned {}.", format_bytes(start.pinned_bytes))}));
  }
  const Start* failed = failed_start(*report.run);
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

std::string run_summary(const Report& report) {
  const Run& run = report.run.value();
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
    const Share share = share_of(start, Phase::runtime_compile);
    text += share.startup < 0.9 * share.total
                ? fmt::format(" Of the whole run's {}, {}.", format_duration(start.wall), compiling->summary)
                : fmt::format(" {}.", compiling->summary);
  }
  if (run.starts.size() > 1) {
    text += fmt::format(" The next start took {}.", format_duration(run.starts[1].startup()));
  }
  if (start.last_activity) {
    text += fmt::format(" It was {} during {}.", start.ending == Ending::until ? "stopped" : "killed",
                        *start.last_activity);
  } else if (const CallError* error = fatal_error(start)) {
    text += fmt::format(" It failed after {} returned {}.", error->call, cuda::number_of(error->code));
  }
  return text;
}

}  // namespace gpuprobe::diagnose

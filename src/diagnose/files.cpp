#include <set>

#include "gpuprobe/cuda/releases.hpp"
#include "gpuprobe/diagnose/file_rules.hpp"
#include "gpuprobe/util/escape.hpp"

namespace gpuprobe::diagnose {
namespace {

std::string built_with(const Target& target) {
  return target.toolkit ? fmt::format("was built with CUDA {} and ", target.toolkit->str()) : "";
}

std::string contents_evidence(const File& file) {
  Strings parts;
  for (const auto& [archs, kind] :
       {std::pair{&file.cubin_archs, "native code"}, std::pair{&file.ptx_archs, "PTX"},
        std::pair{&file.lto_archs, "LTO IR"}}) {
    if (!archs->empty()) {
      parts.push_back(fmt::format("{} for {}", kind, join(as_texts(*archs), " ")));
    }
  }
  return parts.empty() ? "It has only images of a kind that gpuprobe does not know."
                       : fmt::format("It has {}.", join(parts, ", and "));
}

Finding file_finding(std::string_view code, const File& file, const Target& target,
                     const std::string& predicate) {
  Finding finding = make_finding(code, file.path, fmt::format("{} {}", base_name(file.path), predicate),
                                 {contents_evidence(file)});
  finding.arch = target.arch;
  if (file.layer) {
    finding.evidence.push_back(fmt::format("It comes from layer {}{}", file.layer->number,
                                           file.layer->created_by ? ": " + *file.layer->created_by : "."));
  }
  return finding;
}

std::string rebuild_remedy(const Target& target) {
  const cuda::Arch arch{target.arch.number};
  const auto first = cuda::first_release_for(arch);
  const auto dropped = cuda::release_that_dropped(arch);
  std::string toolkit = first ? fmt::format(", made with CUDA {} or later", first->str()) : "";
  if (dropped && target.toolkit >= dropped) {
    toolkit = fmt::format(", made with a CUDA release before {}", dropped->str());
  }
  return fmt::format(
      "Use a build for {}{}. To make one, add `-gencode arch=compute_{},code={}` to nvcc, {} to "
      "CMAKE_CUDA_ARCHITECTURES, or {}.{} to "
      "TORCH_CUDA_ARCH_LIST.",
      arch.str(), toolkit, arch.number, arch.str(), arch.number, arch.major(), arch.minor());
}

std::string cost_evidence(const Target& target, const JitCost& cost) {
  if (cost.basis == Basis::measured) {
    return fmt::format("That takes {} on an empty cache (measured).", format_duration(cost.time));
  }
  std::string sample;
  if (cost.compiled_modules != 0) {
    sample = fmt::format(" from {} of {} modules", cost.compiled_modules, target.jit_modules);
  }
  return fmt::format("That takes {} to {} on an empty cache (estimated{}).", format_duration(cost.low),
                     format_duration(cost.high), sample);
}

Finding unsupported_finding(const Report& report, const File& file, const Target& target, Obstacle obstacle) {
  const std::string arch = target.arch.str();
  const auto driver = driver_release(report);
  if (obstacle == Obstacle::ptx_too_new) {
    Finding finding =
        file_finding("ptx-too-new", file, target,
                     fmt::format("has no native code for {}, and PTX that is too new for the driver", arch));
    const cuda::Version isa = target.ptx_isa.value_or(cuda::Version{});
    finding.evidence.push_back(
        fmt::format("The PTX has ISA {}; a driver for CUDA {} reads up to {}.", isa.str(),
                    driver.value_or(cuda::Version{}).str(),
                    cuda::newest_isa(driver.value_or(cuda::Version{})).value_or(cuda::Version{}).str()));
    const auto branch = cuda::branch_of_release(cuda::release_of_isa(isa).value_or(cuda::Version{}));
    finding.remedy =
        fmt::format("Upgrade the driver{}, or: {}", branch ? fmt::format(" to {} or later", *branch) : "",
                    rebuild_remedy(target));
    return finding;
  }
  Finding finding = file_finding("no-kernel-image", file, target,
                                 fmt::format("{}has no code that loads on {}", built_with(target), arch));
  finding.remedy = rebuild_remedy(target);
  if (obstacle == Obstacle::compression_too_new) {
    finding.evidence.emplace_back("Its images are compressed with zstd, which needs driver 550 or later.");
    finding.remedy = "Upgrade the driver to 550 or later, or build with `--compress-mode=speed`.";
  } else if (obstacle == Obstacle::jit_disabled) {
    finding.evidence.emplace_back("Its PTX would do, but JIT is disabled by a variable.");
    finding.remedy = "Unset CUDA_DISABLE_PTX_JIT, or: " + finding.remedy;
  } else if (target.forced) {
    finding.evidence.emplace_back("Its native code would do, but a variable forces JIT.");
    finding.remedy = "Unset CUDA_FORCE_PTX_JIT.";
  }
  return finding;
}

std::string folder_of(const File& file) {
  return file.path.substr(0, file.path.size() - base_name(file.path).size());
}

/// A program picks one of a set of loose images, so those for other GPUs are no fault.
std::set<std::pair<std::string, cuda::Arch>> folders_with_fitting_images(const Report& report) {
  std::set<std::pair<std::string, cuda::Arch>> folders;
  for (const File& file : report.files) {
    for (const Target& target : file.targets) {
      if (!file.machine && target.verdict != Verdict::unsupported) {
        folders.emplace(folder_of(file), target.arch);
      }
    }
  }
  return folders;
}

void add_lesser_findings(const Report& report, const File& file, const Target& target, Findings& findings) {
  if (target.obstacle == Obstacle::no_image) {
    if (!target.on_demand) {
      findings.push_back(file_finding("partial-image", file, target,
                                      fmt::format("has no code for {} in {} of its modules",
                                                  target.arch.str(), target.unloadable_modules)));
    }
  } else if (target.obstacle) {
    findings.push_back(unsupported_finding(report, file, target, *target.obstacle));
    findings.back().severity = Severity::warning;
    findings.back().summary += ", in some of its modules";
  }
  const auto driver = driver_release(report);
  if (driver && target.toolkit && target.toolkit->major > driver->major && &target == &file.targets.front() &&
      is_loaded_as_it_is(file)) {
    findings.push_back(file_finding("driver-too-old", file, target,
                                    fmt::format("was built with CUDA {}, and the driver supports only {}",
                                                target.toolkit->str(), driver->str())));
  }
}

}  // namespace

Finding jit_finding(const Report& report, const File& file, const Target& target) {
  const JitCost cost = target.jit.value_or(JitCost());
  const std::string arch = target.arch.str();
  std::string predicate = fmt::format("{}has no native code for {}", built_with(target), arch);
  if (target.forced) {
    predicate = fmt::format("is compiled for {} because JIT is forced", arch);
  } else if (target.native_modules != 0) {
    predicate += " in some modules";
  }
  Finding finding = file_finding("ptx-jit", file, target, predicate);
  finding.evidence.insert(
      finding.evidence.begin() + 1,
      {fmt::format("The driver compiles {} of PTX in {}{}.", format_decimal_bytes(target.jit_ptx_bytes),
                   counted(target.jit_modules, "module"),
                   target.on_demand ? ", if the program asks for them all" : ""),
       cost_evidence(target, cost)});
  if (cost.already_cached && report.cache && !report.cache->disabled && !report.cache->unwritable) {
    finding.evidence.emplace_back(*cost.already_cached
                                      ? "This user's cache has the result, so only an empty cache pays."
                                      : "This user's cache does not have the result yet.");
  }
  finding.severity = cost.time >= Seconds(1) && !target.on_demand && is_loaded_as_it_is(file)
                         ? Severity::error
                         : Severity::warning;
  finding.remedy = target.forced ? "Unset CUDA_FORCE_PTX_JIT." : rebuild_remedy(target);
  if (!target.on_demand && !target.forced && is_loaded_as_it_is(file) && !contains(file.path, "!") &&
      cost.already_cached != true) {
    finding.remedy += " Until then, fill the JIT cache once:";
    finding.commands = {
        shell_command({"gpuprobe", "warm", file.path.starts_with('-') ? "./" + file.path : file.path})};
  }
  return finding;
}

Findings file_findings(const Report& report) {
  Findings findings;
  const auto fitting = folders_with_fitting_images(report);
  for (const File& file : report.files) {
    for (const Target& target : file.targets) {
      if (target.verdict == Verdict::unsupported) {
        Finding finding =
            unsupported_finding(report, file, target, target.obstacle.value_or(Obstacle::no_image));
        if (!is_loaded_as_it_is(file)) {
          finding.severity = !file.machine && fitting.contains({folder_of(file), target.arch})
                                 ? Severity::info
                                 : Severity::warning;
        }
        findings.push_back(std::move(finding));
        continue;
      }
      if (target.verdict == Verdict::jit) {
        findings.push_back(jit_finding(report, file, target));
      }
      add_lesser_findings(report, file, target, findings);
    }
  }
  return findings;
}

Findings warm_file_findings(const Report& report) {
  Findings findings = file_findings(report);
  std::erase_if(findings, [](const Finding& finding) {
    return finding.code == "ptx-jit" || finding.code == "partial-image";
  });
  for (Finding& finding : findings) {
    finding.severity = std::min(finding.severity, Severity::warning);
  }
  return findings;
}

}  // namespace gpuprobe::diagnose

#pragma once

#include <optional>

#include "gpuprobe/cuda/arch.hpp"

// What belongs to which CUDA release. A driver is described by the newest release that it supports.
namespace gpuprobe::cuda {

/// The first release with lazy module loading in its runtime.
inline constexpr Version first_lazy_release{11, 7};
/// The first driver that reads zstd-compressed images.
inline constexpr Version first_zstd_release{12, 4};

/// The first release that emits this PTX ISA version; nothing if the table does not have it.
std::optional<Version> release_of_isa(Version isa);
/// The newest PTX ISA version that a driver compiles; nothing for a driver newer than the table.
std::optional<Version> newest_isa(Version driver);
/// The newest release that a driver branch such as 535 supports.
std::optional<Version> release_of_branch(int branch);
/// The oldest driver branch that supports a release.
std::optional<int> branch_of_release(Version release);
/// The oldest driver branch that the runtimes of a major release accept.
std::optional<int> branch_of_major(int major);
/// The oldest release whose compiler can target `arch`.
std::optional<Version> first_release_for(Arch arch);
/// The first release that no longer targets `arch`.
std::optional<Version> release_that_dropped(Arch arch);

}  // namespace gpuprobe::cuda

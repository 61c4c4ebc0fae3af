// What bears on a collective that all ranks are in, and that does not end.
#include "gpuprobe/diagnose/hang_rules.hpp"
#include "gpuprobe/report/fabric.hpp"

namespace gpuprobe::diagnose {
namespace {

/// Something that can make a collective hang, and what to try for it.
struct Clue {
  std::string evidence;
  std::string remedy;
  Strings commands;
};

using Clues = std::vector<Clue>;

bool all_ranks_set(const Distributed& job, const std::string& name) {
  return !any_where(job.ranks,
                    [&](const LocalRank& rank) { return get_variable(rank.variables, name) != "1"; });
}

/// "1 on rank 0; unset on ranks 1-3", or empty if all ranks agree.
template <class ValueOf>
std::string difference_among(const Distributed& job, ValueOf value_of) {
  std::map<std::string, std::vector<int>> ranks_by_value;
  for (const LocalRank& rank : job.ranks) {
    ranks_by_value[value_of(rank)].push_back(rank.rank.value_or(0));
  }
  Strings parts;
  for (const auto& [value, ranks] : ranks_by_value) {
    parts.push_back(fmt::format("{} on {}", value, ranks_text(ranks)));
  }
  return parts.size() > 1 ? join(parts, "; ") : "";
}

void add_different_places(const Distributed& job, Clues& clues) {
  if (!difference_among(job, [](const LocalRank& rank) { return rank.activity; }).empty()) {
    clues.push_back({"Seen: the ranks are in different calls.",
                     "Make every rank call the same collectives, in the same order."});
  }
}

void add_different_settings(const Distributed& job, Clues& clues) {
  const std::string versions =
      difference_among(job, [](const LocalRank& rank) { return rank.nccl_version.value_or("unknown"); });
  if (!versions.empty() && !contains(versions, "unknown")) {
    clues.push_back({fmt::format("Seen: NCCL's version is {}.", versions), "Give every rank the same NCCL."});
  }
  std::set<std::string> names;
  for (const LocalRank& rank : job.ranks) {
    for (const auto& [name, value] : rank.variables) {
      // Logging may differ, and each rank may have an adapter of its own.
      if (!starts_with_any(name, {"NCCL_DEBUG", "NCCL_IB_HCA", "NCCL_RAS"})) {
        names.insert(name);
      }
    }
  }
  for (const std::string& name : names) {
    const std::string values = difference_among(
        job, [&](const LocalRank& rank) { return get_variable(rank.variables, name).value_or("unset"); });
    if (!values.empty()) {
      clues.push_back(
          {fmt::format("Seen: {} is {}.", name, values), fmt::format("Give every rank the same {}.", name)});
    }
  }
}

void add_iommu(const StuckCollective& collective, const Distributed& job, Clues& clues) {
  std::set<std::string> types;
  for (const auto& [gpu, type] : collective.iommu) {
    if (translates_dma(type)) {
      types.insert(type);
    }
  }
  // Once a collective has got through, the path that NCCL chose between these GPUs works.
  const bool has_worked = collective.seen && !collective.first;
  const bool may_have_peers = job.ranks.size() > 1 || job.local_world_size != 1;
  if (types.empty() || has_worked || !may_have_peers || all_ranks_set(job, "NCCL_P2P_DISABLE")) {
    return;
  }
  clues.push_back(
      {fmt::format(
           "Seen: the GPUs are behind an IOMMU that translates their DMA ({}){}. Suspected: that, or ACS, "
           "drops peer-to-peer writes over PCIe.",
           listing({types.begin(), types.end()}), collective.peer_access ? ", and peer access is on" : ""),
       "Try it without peer access, as below. If that works, turn ACS off and boot with iommu=pt; a virtual "
       "machine needs ACS. `gpuprobe init` tests writes between the GPUs.",
       {"export NCCL_P2P_DISABLE=1"}});
}

void add_infiniband(const StuckCollective& collective, const Distributed& job, Clues& clues) {
  constexpr std::size_t most_ports = 4;
  if (!collective.has_infiniband || all_ranks_set(job, "NCCL_IB_DISABLE")) {
    return;
  }
  if (!collective.inactive_ports.empty()) {
    clues.push_back(
        {fmt::format("Seen: these InfiniBand ports are not active: {}. Suspected: the job needs them.",
                     listing(collective.inactive_ports, most_ports)),
         "Check the cable and the subnet manager, or name the active ports in NCCL_IB_HCA."});
  }
  if (!collective.unopenable_ports.empty()) {
    clues.push_back({fmt::format("Seen: /dev/infiniband has no file for {}.",
                                 listing(collective.unopenable_ports, most_ports)),
                     "Pass /dev/infiniband into the container."});
  }
  if (const LocalRank* limited =
          first_where(job.ranks, [](const LocalRank& rank) { return rank.memlock_bytes.has_value(); })) {
    clues.push_back(
        {fmt::format("Seen: {} may lock only {}. Suspected: InfiniBand cannot register its buffers.",
                     ranks_text({limited->rank.value_or(0)}), format_bytes(*limited->memlock_bytes)),
         "Lift the limit: `ulimit -l unlimited`, or `docker run --ulimit memlock=-1`."});
  }
}

std::string interfaces_text(const Distributed& job) {
  std::set<std::string> names;
  for (const LocalRank& rank : job.ranks) {
    names.insert(rank.interfaces.begin(), rank.interfaces.end());
  }
  return listing({names.begin(), names.end()});
}

}  // namespace

void explain_stuck_collective(const StuckCollective& collective, const Distributed& job, Finding& finding) {
  const bool all_are_here = std::cmp_greater_equal(job.ranks.size(), job.world_size.value_or(0));
  const bool spans_nodes = job.nodes ? *job.nodes > 1 : !all_are_here;
  Clues clues;
  add_different_places(job, clues);
  add_different_settings(job, clues);
  if (collective.nccl) {
    add_iommu(collective, job, clues);
  }
  if (collective.nccl && spans_nodes) {
    add_infiniband(collective, job, clues);
  }
  finding.evidence.push_back(
      all_are_here ? "Every rank of the job is there."
                   : fmt::format("This command has {} of the job's {} ranks. One of the others may be late.",
                                 job.ranks.size(), job.world_size.value_or(0)));
  for (const Clue& clue : clues) {
    finding.evidence.push_back(clue.evidence);
  }
  if (const std::string interfaces = interfaces_text(job); !interfaces.empty() && spans_nodes) {
    finding.evidence.push_back(
        fmt::format("Seen: the ranks listen on {}. The other nodes must reach them there.", interfaces));
  }
  if (!clues.empty()) {
    finding.remedy = clues.front().remedy;
    finding.commands = clues.front().commands;
  } else if (collective.nccl) {
    finding.remedy =
        "The reason is unknown. Check that the ranks pass the same sizes and types, and run it again with "
        "NCCL_DEBUG=INFO, which logs the interface and the transports.";
  } else {
    finding.remedy =
        "The reason is unknown. Check that the ranks agree on the group, the peer and the sizes.";
  }
}

}  // namespace gpuprobe::diagnose

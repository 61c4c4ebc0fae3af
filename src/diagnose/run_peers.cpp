// What to do about a peer that a start cannot reach.
#include "gpuprobe/diagnose/hang_rules.hpp"

namespace gpuprobe::diagnose {
namespace {

constexpr const char* choose_interface =
    "Name the interface that leads to the other nodes, on every node: set GLOO_SOCKET_IFNAME and "
    "NCCL_SOCKET_IFNAME, and for vLLM, VLLM_HOST_IP.";

bool is_local_only(const UnreachedPeer& peer) {
  return peer.scope == AddressScope::loopback || peer.scope == AddressScope::local_bridge;
}

std::string name_remedy(const UnreachedPeer& peer, const Distributed& job) {
  const bool was_given = job.rendezvous && job.rendezvous->host == peer.host;
  if (peer.of_job && !was_given && job.rendezvous && job.rendezvous->counts_nodes) {
    return fmt::format(
        "That is the name that the first node gave out. Start torchrun there with --local-addr ADDRESS, or "
        "add {} "
        "to /etc/hosts here.",
        peer.host);
  }
  if (peer.of_job) {
    return fmt::format("Give the job that node's IP address, or add {} to /etc/hosts here.", peer.host);
  }
  return "Check the name's spelling, and the search domains in /etc/resolv.conf; or put it in /etc/hosts.";
}

std::string nobody_hosts_remedy(const UnreachedPeer& peer, const Distributed& job) {
  const Rendezvous rendezvous = job.rendezvous.value_or(Rendezvous());
  const bool is_later_node = job.node_rank > 0 || (!rendezvous.counts_nodes && job.nodes > 1);
  if (peer.scope == AddressScope::loopback && is_later_node) {
    return "Loopback leads to this node, not to the first one. Give the first node's address in "
           "--master-addr or "
           "MASTER_ADDR. If that is a name, look for it in /etc/hosts here.";
  }
  if (rendezvous.counts_nodes && !job.node_rank) {
    return "torchrun hosts it only if it takes the endpoint for its own host name or address. Add "
           "`--rdzv-conf "
           "is_host=1` on the one node that should host.";
  }
  if (rendezvous.counts_nodes) {
    return "Only the node with --node-rank 0 hosts it. Give this node that rank, or give it that node's "
           "address.";
  }
  return "Only rank 0 hosts it. Start rank 0 here, or set MASTER_ADDR to the node that has it.";
}

std::string connection_remedy(const UnreachedPeer& peer, const Distributed& job) {
  const bool is_rendezvous = job.rendezvous && job.rendezvous->port == peer.port;
  if (peer.of_job && is_local_only(peer) && job.nodes != 1) {
    return is_rendezvous
               ? "That address does not lead to another node. Give the job one that does."
               : std::string("Another rank gave out an address that only its own node can reach. ") +
                     choose_interface;
  }
  if (peer.fault == PeerFault::dropped) {
    return peer.of_job && !is_rendezvous
               ? "Ranks use ports that change with each start. Let the nodes reach each other on all TCP "
                 "ports."
               : fmt::format(
                     "Check the address, and let this node reach TCP port {} there: in the firewall, the "
                     "security group or the network policy.",
                     peer.port.value_or(0));
  }
  if (peer.fault == PeerFault::no_route) {
    return "Check the address, that its machine is up, and this node's routes.";
  }
  return is_rendezvous ? "Check that this is the address and port of the first node, and that it has started."
                       : "Check the address and the port, and start what should listen there.";
}

}  // namespace

void explain_unreached(const Start& start, const UnreachedPeer& peer, Finding& finding) {
  const Distributed job = start.distributed.value_or(Distributed());
  if (start.hang && !start.hang->last.site.empty()) {
    finding.evidence.push_back(
        fmt::format("It waits at {}, in {}.", start.hang->last.site, start.hang->last.name));
  }
  if (peer.tries > 1) {
    finding.evidence.push_back(fmt::format("It has tried {}.", counted(peer.tries, "time")));
  }
  if (peer.scope == AddressScope::local_bridge && peer.fault != PeerFault::local_only) {
    finding.evidence.push_back(fmt::format("That address is on {}, a bridge of this node.", peer.interface));
  }
  if (const std::string joined = joined_text(job); !joined.empty()) {
    finding.evidence.push_back(joined + ".");
  }
  const bool asks_hub = any_where(start.profile.value().waits, [&](const LongWait& wait) {
    return wait.hugging_face && is_part_of_hang(start, wait);
  });
  if (asks_hub) {
    finding.remedy =
        "It is contacting the Hugging Face hub. If the model is in the local cache, work offline:";
    finding.commands = {"export HF_HUB_OFFLINE=1"};
  } else if (!peer.proxy_variable.empty()) {
    finding.remedy = fmt::format("Correct or unset {}, or add the host that the program wants to no_proxy.",
                                 peer.proxy_variable);
  } else if (peer.fault == PeerFault::unresolved) {
    finding.remedy = name_remedy(peer, job);
  } else if (peer.fault == PeerFault::no_dns_answer) {
    finding.remedy = "Check the name servers in /etc/resolv.conf, or put the name in /etc/hosts.";
  } else if (peer.fault == PeerFault::port_taken) {
    finding.remedy =
        "End that program, or give the job another port: --master-port, --rdzv-endpoint or MASTER_PORT.";
  } else if (peer.fault == PeerFault::nobody_hosts) {
    finding.remedy = nobody_hosts_remedy(peer, job);
  } else if (peer.fault == PeerFault::local_only) {
    finding.remedy = choose_interface;
  } else {
    finding.remedy = connection_remedy(peer, job);
  }
}

}  // namespace gpuprobe::diagnose

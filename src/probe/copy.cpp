#include "gpuprobe/probe/copy.hpp"

#include "gpuprobe/host/numa.hpp"
#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/report/phases.hpp"

namespace gpuprobe {
namespace {

using Sizes = std::vector<std::uint64_t>;

/// One size for latency and one for bandwidth, which is reached well below 32 MiB.
Sizes key_sizes(const Sizes& sizes) {
  const auto past = std::upper_bound(sizes.begin() + 1, sizes.end(), 32 * MiB);
  return past == sizes.begin() + 1 ? Sizes{sizes.front()} : Sizes{sizes.front(), *(past - 1)};
}

std::vector<Curve> curves_of(const Outcome& outcome, Method method) {
  const auto note = outcome.failure ? outcome.failure->detail : outcome.skip_reason(phase::transfer);
  std::vector<Curve> curves{{.method = method, .direction = Direction::to_device, .note = note},
                            {.method = method, .direction = Direction::to_host, .note = note}};
  for (const Event& event : outcome.events) {
    if (event.curve) {
      curves[event.curve->direction == Direction::to_device ? 0 : 1].points.push_back(
          event.curve->points.at(0));
    }
  }
  return curves;
}

/// False if a worker failed in a way that the next would too.
bool measure_methods(Bench& bench, const Seat& seat, const Sizes& sizes, Transfers& transfers) {
  const EnvironmentChanges cache = bench.private_cache();
  for (const Method method :
       {Method::pageable, Method::pinned, Method::registered, Method::mapped, Method::gdrcopy}) {
    bench.set_activity(fmt::format("{}, {}", gpu_label(seat.index), name_of(method)));
    const Outcome outcome = bench.run(
        seat, {.task = Task::copy, .thorough = method == Method::pinned, .method = method, .sizes = sizes},
        cache);
    for (Curve& curve : curves_of(outcome, method)) {
      transfers.curves.push_back(std::move(curve));
    }
    transfers.link = transfers.link ? transfers.link : outcome.last(&Event::link);
    if (outcome.failure &&
        (outcome.failure->phase != phase::transfer || outcome.failure->kind == Failure::Kind::hang)) {
      return false;
    }
  }
  return true;
}

void measure_nodes(Bench& bench, const Seat& seat, const Sizes& sizes, const std::vector<int>& nodes,
                   Transfers& transfers) {
  for (const int node : nodes) {
    bench.set_activity(fmt::format("{}, NUMA node {}", gpu_label(seat.index), node));
    const Outcome outcome =
        bench.run(seat, {.task = Task::copy, .method = Method::pinned, .sizes = sizes, .node = node});
    NodeResult& result =
        transfers.nodes.emplace_back(NodeResult{.node = node, .curves = curves_of(outcome, Method::pinned)});
    if (result.curves.front().note) {
      result.skipped = result.curves.front().note;
      result.curves.clear();
    }
  }
}

void measure_peers(Bench& bench, const Seat& seat, const Sizes& sizes, Transfers& transfers) {
  Request request{.task = Task::peer_copy, .sizes = sizes};
  for (const Seat& other : bench.seats()) {
    const bool failed = failure_of(bench.report(), other.index) != nullptr;
    if (other.index != seat.index && !failed && !bench.gpu(other).mig) {
      request.peers.push_back(other.ordinal);
    }
  }
  if (request.peers.empty() || bench.gpu(seat).mig) {
    return;
  }
  bench.set_activity(gpu_label(seat.index) + ", peer to peer");
  for (const Event& event : bench.run(seat, request).events) {
    if (event.curve) {
      transfers.curves.push_back(*event.curve);
    }
  }
}

}  // namespace

void measure_copies(Bench& bench, const Sizes& sizes) {
  Copy& copy = bench.report().copy.emplace(describe_numa());
  bench.discover();
  std::vector<std::size_t> working;
  for (const Seat& seat : bench.seats()) {
    Transfers& transfers = copy.gpus.emplace_back(Transfers{.gpu = seat.index});
    locate_device(bench.gpu(seat).pci_bus_id, transfers);
    if (measure_methods(bench, seat, sizes, transfers)) {
      working.push_back(copy.gpus.size() - 1);
      measure_nodes(bench, seat, key_sizes(sizes), copy.nodes.size() > 1 ? copy.nodes : std::vector<int>(),
                    transfers);
    }
  }
  for (const std::size_t position : working) {
    measure_peers(bench, bench.seats()[position], key_sizes(sizes), copy.gpus[position]);
  }
}

}  // namespace gpuprobe

#include "gpuprobe/probe/copy.hpp"

#include "gpuprobe/host/numa.hpp"
#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/report/phases.hpp"

namespace gpuprobe::probe {
namespace {

using Sizes = std::vector<std::uint64_t>;

/// One size for latency and one for bandwidth, which is reached well below 32 MiB.
Sizes key_sizes(const Sizes& sizes) {
  const auto past = std::upper_bound(sizes.begin() + 1, sizes.end(), 32 * MiB);
  return past == sizes.begin() + 1 ? Sizes{sizes.front()} : Sizes{sizes.front(), *(past - 1)};
}

std::vector<report::Curve> curves_of(const Outcome& outcome, report::Method method) {
  const auto note = outcome.failure ? outcome.failure->detail : outcome.skip_reason(report::Phase::transfer);
  std::vector<report::Curve> curves{
      {.method = method, .direction = report::Direction::to_device, .note = note},
      {.method = method, .direction = report::Direction::to_host, .note = note}};
  for (const worker::Event& event : outcome.events) {
    if (event.curve) {
      curves[event.curve->direction == report::Direction::to_device ? 0 : 1].points.push_back(
          event.curve->points.at(0));
    }
  }
  return curves;
}

/// False if a worker failed in a way that the next would too.
bool measure_methods(Bench& bench, const Seat& seat, const Sizes& sizes, report::Transfers& transfers) {
  const EnvironmentChanges cache = bench.private_cache();
  for (const report::Method method :
       {report::Method::pageable, report::Method::pinned, report::Method::registered, report::Method::mapped,
        report::Method::gdrcopy}) {
    bench.set_activity(fmt::format("{}, {}", report::gpu_label(seat.index), name_of(method)));
    const Outcome outcome = bench.run(seat,
                                      {.task = worker::Task::copy,
                                       .thorough = method == report::Method::pinned,
                                       .method = method,
                                       .sizes = sizes},
                                      cache);
    for (report::Curve& curve : curves_of(outcome, method)) {
      transfers.curves.push_back(std::move(curve));
    }
    transfers.link = transfers.link ? transfers.link : outcome.last(&worker::Event::link);
    if (outcome.failure && (outcome.failure->phase != report::Phase::transfer ||
                            outcome.failure->kind == report::Failure::Kind::hang)) {
      return false;
    }
  }
  return true;
}

void measure_nodes(Bench& bench, const Seat& seat, const Sizes& sizes, const std::vector<int>& nodes,
                   report::Transfers& transfers) {
  for (const int node : nodes) {
    bench.set_activity(fmt::format("{}, NUMA node {}", report::gpu_label(seat.index), node));
    const Outcome outcome = bench.run(
        seat, {.task = worker::Task::copy, .method = report::Method::pinned, .sizes = sizes, .node = node});
    report::NodeResult& result = transfers.nodes.emplace_back(
        report::NodeResult{.node = node, .curves = curves_of(outcome, report::Method::pinned)});
    if (result.curves.front().note) {
      result.skipped = result.curves.front().note;
      result.curves.clear();
    }
  }
}

void measure_peers(Bench& bench, const Seat& seat, const Sizes& sizes, report::Transfers& transfers) {
  worker::Request request{.task = worker::Task::peer_copy, .sizes = sizes};
  for (const Seat& other : bench.seats()) {
    const bool failed = report::failure_of(bench.report(), other.index) != nullptr;
    if (other.index != seat.index && !failed && !bench.gpu(other).mig) {
      request.peers.push_back(other.ordinal);
    }
  }
  if (request.peers.empty() || bench.gpu(seat).mig) {
    return;
  }
  bench.set_activity(report::gpu_label(seat.index) + ", peer to peer");
  for (const worker::Event& event : bench.run(seat, request).events) {
    if (event.curve) {
      transfers.curves.push_back(*event.curve);
    }
  }
}

}  // namespace

void measure_copies(Bench& bench, const Sizes& sizes) {
  const host::NumaTopology numa = host::describe_numa();
  report::Copy& copy =
      bench.report().copy.emplace(report::Copy{numa.nodes, numa.cpu_nodes, numa.memory_nodes});
  bench.discover();
  std::vector<std::size_t> working;
  for (const Seat& seat : bench.seats()) {
    const host::DevicePlace place = host::locate_device(bench.gpu(seat).pci_bus_id);
    report::Transfers& transfers =
        copy.gpus.emplace_back(report::Transfers{.gpu = seat.index, .node = place.node, .cpus = place.cpus});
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

}  // namespace gpuprobe::probe

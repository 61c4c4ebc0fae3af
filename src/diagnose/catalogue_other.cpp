// The findings about warm, copy, diff and fleet.
#include "gpuprobe/diagnose/catalogue_topics.hpp"

namespace gpuprobe::diagnose {

std::vector<FindingInfo> other_catalogue() {
  using enum Severity;
  return {
      // warm
      {"cache-miss", error, "Modules are not in the JIT cache",
       "A fresh process could not load them without compiling.",
       "Run `gpuprobe warm` on the same files, as the same user and with the same cache."},
      {"cache-not-shared", error, "Other users cannot reach the cache",
       "--shared could not open every step of the way to it.",
       "Use --cache with a directory outside any home, and run as the cache's owner."},

      // copy
      {"numa-far", warning, "The process is bound far from its GPU",
       "Its processors or its memory exclude the GPU's NUMA node.", "Bind it to the GPU's node."},
      {"pcie-degraded", warning, "The PCIe link is below its limit",
       "Under load it had fewer lanes or a lower generation than both ends support.",
       "Check the slot, the riser and the firmware's link settings."},

      // diff and fleet
      {"regression", error, "Something got worse",
       "A time grew by more than noise and more than --fail-on-regression, a file's verdict got worse, or a "
       "new error was found. Without that option it is info.",
       "Start with the changes in setup that the report lists."},
      {"fleet-outlier", warning, "A node is much slower than its peers",
       "One of its phases is far above the median for its GPU model.",
       "Start with what sets the node apart, then compare it with a good one through `gpuprobe diff`."},
      {"broken-report", warning, "A report was skipped",
       "It is cut off, foreign or unreadable, so its node is missing from the result.",
       "Run gpuprobe on that node again."},
  };
}

}  // namespace gpuprobe::diagnose

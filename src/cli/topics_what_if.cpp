#include "gpuprobe/cli/topics.hpp"
#include "gpuprobe/report/thresholds.hpp"
#include "gpuprobe/trials/thresholds.hpp"

namespace gpuprobe::cli {

std::vector<Topic> what_if_topics() {
  using namespace trials;
  return {
      {"what-if",
       "How `run --what-if` spends its starts and judges a remedy",
       {
           {"Verdict",
            fmt::format(
                "A remedy works if its cause is halved, or falls by more than the noise, and the start "
                "gains at least half of that; or if the start alone gains more than the noise. Less than "
                "{:.0f}% or {} is neither tried nor believed. The result is `cannot tell` if the noise is "
                "more than the remedy could save; in JSON that is `no_effect` too.",
                100 * least_share_saved, format_duration(least_time_saved))},
           {"Noise",
            fmt::format(
                "A 99% Yuen interval plus {:.0f}%, but at most the samples' ranges plus {:.0f}%. A doubt "
                "gets "
                "up to {} starts. In a simulation with 10% of noise, under 5 in 100 useless remedies passed.",
                100 * drift_between_turns, 100 * drift_of_total, most_samples)},
           {"Promise",
            fmt::format(
                "The median of up to {} starts, or more after a doubt. A first start that was {:.0f}% slower "
                "than the second, as on a cold page cache, is left out.",
                samples_of_promise, 100 * warming_share)},
           {"Time",
            fmt::format(
                "Without `--time-limit`, checks end after {} baselines or {}, and all starts after {} "
                "baselines or {}, whichever is longer. A start hangs after {} baselines and {}.",
                baselines_for_optional_starts, format_duration(least_time_for_optional_starts),
                baselines_in_all, format_duration(least_time_limit), baselines_of_hang,
                format_duration(margin_of_hang))},
           {"Input", fmt::format("With `--repeat` too, every start reads the same standard input, inherited "
                                 "files and `<(...)`. A file is rewound; if a start changes it, the status "
                                 "is 2. A pipe or socket is copied if it ends within {} and {}, and is "
                                 "refused otherwise. Each start reads from a terminal or device.",
                                 report::thresholds::seconds_text(report::thresholds::patience_for_writer),
                                 format_bytes(report::thresholds::largest_pipe))},
       }}};
}

}  // namespace gpuprobe::cli

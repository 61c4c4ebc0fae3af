#pragma once

#include "gpuprobe/report/run.hpp"
#include "gpuprobe/trace/process_poll.hpp"

namespace gpuprobe::trace {

/// Wall-clock time that at least one of the spans covers.
Millis covered_time(std::vector<report::Span> spans);

/// Gives each moment of a start to one phase, and fills in `start.shares` and `start.spans`. Where spans
/// overlap, the more specific phase wins. What no span covers goes to host work or waiting as far as the
/// polls show that, and is otherwise unattributed. `sampled` spans count like the others but are too rough to
/// show.
void build_timeline(report::Start& start, std::vector<report::Span> spans,
                    const std::vector<report::Span>& sampled, const std::vector<PollInterval>& polls);

}  // namespace gpuprobe::trace

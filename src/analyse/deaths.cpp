#include "gpuprobe/analyse/deaths.hpp"

#include <csignal>

#include "gpuprobe/report/thresholds.hpp"
#include "gpuprobe/util/process.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::analyse {
namespace {

/// These say that the program's own code is wrong, whatever became of a child before.
bool is_own_mistake(const LastError& error) {
  constexpr std::array types{"KeyError",          "IndexError",  "TypeError",        "ValueError",
                             "AttributeError",    "NameError",   "ImportError",      "ModuleNotFoundError",
                             "ZeroDivisionError", "SyntaxError", "FileNotFoundError"};
  return error.exception && includes(types, *error.exception);
}

bool asks_to_stop(int signal) {
  return includes(std::array{SIGTERM, SIGKILL, SIGINT, SIGHUP, SIGQUIT}, signal);
}

int shell_status(const Exit& exit) { return exit.signal ? status_of_signal(*exit.signal) : exit.status; }

/// A death is dated before its core dump.
Millis time_of_death(const Process& process) {
  const std::optional<int> signal = process.exit ? process.exit->signal : std::nullopt;
  const bool may_dump_core = signal && (signal == SIGQUIT || !asks_to_stop(*signal));
  return may_dump_core ? std::min(process.dying_since.value_or(process.end), process.end) : process.end;
}

}  // namespace

bool starts_in_main_script(const Recording& recording, StackId python) {
  if (python == no_stack) {
    return false;
  }
  const std::string& outermost = recording.frames_of(python).back()->function;
  return outermost == "<module>" || outermost == "_run_module_as_main";
}

Deaths::Deaths(const Recording& recording, const Ranks& ranks, const Snapshots& snapshots, Millis until)
    : recording_(recording),
      ranks_(ranks),
      snapshots_(snapshots),
      until_(until),
      children_(recording.processes.size()) {
  for (const Process& process : recording.processes) {
    const TracedProgram* first = first_where(recording.programs, [&](const TracedProgram& program) {
      return program.pid == process.pid && recording.process_of(program) == &process;
    });
    starts_.push_back(first != nullptr ? first->start : process.start);
  }
  for (std::size_t process = 0; process < recording.processes.size(); ++process) {
    if (const int parent = recording.processes[process].parent; parent != no_entry) {
      children_[static_cast<std::size_t>(parent)].push_back(process);
    }
  }
  for (std::size_t process = 0; process < recording.processes.size(); ++process) {
    const std::optional<Death> death = examine(process);
    deaths_.push_back(death && death->at < until ? death : std::nullopt);
  }
}

/// `share` gives the part of each of the main thread's moments that counts.
template <class Share>
Millis Deaths::time_in(std::size_t process, Interval time, Share share) const {
  const std::vector<Snapshot>& all = snapshots_.of(process);
  Millis sum{};
  for (std::size_t next = 1; next < all.size(); ++next) {
    const Millis overlap = std::min(all[next].start, time.end) - std::max(all[next - 1].start, time.start);
    if (const Moment* main = all[next - 1].main; main != nullptr && overlap > Millis{}) {
      sum += share(*main) * (1 - main->core_share) * overlap;
    }
  }
  return sum;
}

Millis Deaths::work_in(std::size_t process, Interval time) const {
  const bool is_python = recording_.processes[process].python.has_value();
  return time_in(process, time, [&](const Moment& moment) {
    return moment.weight == Weight::working && (!is_python || is_in_main_script(&moment)) ? 1 : 0;
  });
}

bool Deaths::is_in_main_script(const Moment* moment) const {
  return moment != nullptr && starts_in_main_script(recording_, moment->sample->python);
}

/// A sample stands until the next, which on a busy machine can be long. So only those count that were read
/// afterwards, and only up to a fatal signal or the exit that the tracer saw.
bool Deaths::carried_on(std::size_t process, const LastWords& words, Millis since) const {
  const Process& own = recording_.processes[process];
  Interval rest{since, std::min({own.end, own.dying_since.value_or(own.end), until_})};
  for (const TracedProgram& program : recording_.programs) {
    if (program.pid == own.pid && program.start <= since && program.end >= since) {
      rest.end = std::min(rest.end, program.end.value());
    }
  }
  const auto is_more_work = [&](const Moment& moment) {
    const bool is_later = moment.sample->at > since || moment.sample->at == words.next_sample;
    return is_later && (own.python ? is_in_main_script(&moment) : moment.weight == Weight::working);
  };
  // A script's work is done by its children.
  const auto is_later_step = [&](std::size_t child) {
    const Process& step = recording_.processes[child];
    const bool failed_later = step.end > since && step.exit && !step.exit->signal && step.exit->failed();
    return failed_later || std::min(step.end, rest.end) - since > report::thresholds::time_to_fail;
  };
  return time_in(process, rest, [&](const Moment& moment) { return is_more_work(moment) ? 1 : 0; }) >
             report::thresholds::time_to_fail ||
         (!own.python && any_where(children_[process], is_later_step));
}

std::optional<std::size_t> Deaths::signal_sender(const Death& death) const {
  const std::size_t process = death.process;
  const Process& own = recording_.processes[process];
  const int number = own.inner_pid.value_or(own.pid);
  for (const SentSignal& sent : recording_.signals) {
    const bool is_fatal = asks_to_stop(sent.signal) || (own.exit && own.exit->signal == sent.signal);
    const Process* sender = first_where(
        recording_.processes, [&](const Process& one) { return is_fatal && one.pid == sent.sender; });
    const bool is_in_time =
        sent.at <= death.at || (own.exit && own.exit->signal == sent.signal && !death.raised());
    if (sender == nullptr || sent.at < std::min(own.start, starts_[process]) || !is_in_time) {
      continue;
    }
    const auto position = static_cast<std::size_t>(sender - recording_.processes.data());
    // Process groups are not recorded, so one that a leader's number does not name is taken for the sender's.
    const bool to_own_group = sent.target == 0 || sent.target == -sender->inner_pid.value_or(sender->pid);
    if (std::abs(sent.target) == number || (to_own_group && descends_from(recording_, process, position))) {
      return position;
    }
  }
  return std::nullopt;
}

std::optional<Death> Deaths::examine(std::size_t process) const {
  const Process& own = recording_.processes[process];
  if (own.exit && !own.exit->failed()) {
    return std::nullopt;
  }
  Death death{process, std::min(time_of_death(own), recording_.wall)};
  if (const auto& words = own.last_words) {
    const Millis raised = words->raised.value_or(words->written);
    if (words->error.exception && !carried_on(process, *words, raised)) {
      death = {process, raised, words->error};
    } else if (!carried_on(process, *words, words->written)) {
      death.error = words->error.exception ? words->last_line : words->error;
      death.at = own.exit && !own.exit->signal ? words->written : death.at;
    }
  }
  const Snapshot* last = snapshots_.at(process, recording_.wall - Millis(1));
  if (!own.exit && (!death.raised() || (last != nullptr && is_in_main_script(last->main)))) {
    return std::nullopt;
  }
  death.signal_sender = signal_sender(death);
  return death;
}

/// A launcher that fails ends its children, and has its own reason to give.
bool Deaths::was_stopped_by_failing_ancestor(const Death& death) const {
  if (!death.signal_sender || !descends_from(recording_, death.process, *death.signal_sender)) {
    return false;
  }
  const std::optional<Death>& sender = deaths_[*death.signal_sender];
  return sender && sender->error && (sender->raised() || sender->at < death.at);
}

/// Programs run small commands only to see whether they succeed. This is no such case.
bool Deaths::is_grave(const Death& death) const {
  const Process& process = recording_.processes[death.process];
  const bool crashed = process.exit && process.exit->signal && process.exit->signal != SIGPIPE;
  return crashed || death.raised() || ranks_.of(death.process) ||
         any_where(process.executions, [](const Execution& execution) { return execution.loaded_driver; });
}

/// Whether the parent did more after the child's end than to clean up.
bool Deaths::moved_on(std::size_t parent, const Death& child, Millis until) const {
  const Millis end = recording_.processes[child.process].end;
  const auto is_further_step = [&](std::size_t other) {
    const Process& step = recording_.processes[other];
    const bool is_brief = !deaths_[other] && step.end - starts_[other] < report::thresholds::time_to_fail / 2;
    return other != child.process && starts_[other] >= end && starts_[other] < until && !is_brief;
  };
  const auto is_its_exec = [&](const TracedProgram& program) {
    return program.pid == recording_.processes[parent].pid && program.start >= end && program.start < until;
  };
  return work_in(parent, {end, until}) > report::thresholds::time_to_fail ||
         any_where(children_[parent], is_further_step) || any_where(recording_.programs, is_its_exec);
}

bool Deaths::followed_from(const Death& parent, const Death& child) const {
  constexpr Millis sampling_lag(200);
  const Process& process = recording_.processes[child.process];
  // A child can hand its error over, and end after the parent has printed it.
  if (child.at > parent.at + (child.raised() ? Millis{} : sampling_lag) ||
      was_stopped_by_failing_ancestor(child)) {
    return false;
  }
  if (parent.raised() && child.raised() && parent.error->exception == child.error->exception &&
      parent.error->place == child.error->place) {
    return true;
  }
  const bool passes_on = parent.is_about(ErrorTopic::child);
  if (passes_on && is_grave(child) && !any_where(children_[parent.process], [&](std::size_t other) {
        return deaths_[other] && starts_[other] >= process.end && is_grave(*deaths_[other]);
      })) {
    return true;
  }
  const std::optional<Exit>& exit = recording_.processes[parent.process].exit;
  const bool was_killed = exit && exit->signal && !parent.raised();
  if (moved_on(parent.process, child, parent.at) || (parent.error && is_own_mistake(*parent.error)) ||
      (was_killed && process.exit && process.exit->signal != exit->signal)) {
    return false;
  }
  if (passes_on || is_grave(child)) {
    return true;
  }
  const bool same_status = exit && process.exit && shell_status(*exit) == shell_status(*process.exit);
  const bool has_later_words = parent.error && parent.at > process.end;
  return !parent.raised() && (child.error || (same_status && !has_later_words));
}

std::optional<Death> Deaths::earliest(const std::vector<Death>& deaths) const {
  const auto order = [&](const Death& death) {
    const bool only_reacts =
        death.is_about(ErrorTopic::peer) || death.signal_sender.value_or(death.process) != death.process;
    return std::pair(!is_grave(death), death.at + (only_reacts ? time_to_be_seen_dead : Millis{}));
  };
  const auto first = std::min_element(deaths.begin(), deaths.end(),
                                      [&](const Death& a, const Death& b) { return order(a) < order(b); });
  return first != deaths.end() ? std::optional(*first) : std::nullopt;
}

Death Deaths::origin_of(const Death& death) const {
  std::vector<Death> causes;
  for (const std::size_t child : children_[death.process]) {
    if (deaths_[child] && followed_from(death, *deaths_[child])) {
      causes.push_back(*deaths_[child]);
    }
  }
  const std::optional<Death> cause = earliest(causes);
  return cause ? origin_of(*cause) : death;
}

/// An elastic launcher starts its ranks again.
bool Deaths::was_replaced(std::size_t rank) const {
  return any_where(ranks_.all(), [&](std::size_t other) {
    return other != rank && ranks_.of(other) == ranks_.of(rank) &&
           starts_[other] >= recording_.processes[rank].end;
  });
}

std::optional<Death> Deaths::first_dead_rank() const {
  std::vector<Death> dead;
  for (const std::size_t rank : ranks_.all()) {
    const std::optional<Death>& death = deaths_[rank];
    const bool after_the_command = death && deaths_[0] && deaths_[0]->raised() && death->at > deaths_[0]->at;
    if (death && !was_replaced(rank) && !was_stopped_by_failing_ancestor(*death) && !after_the_command) {
      dead.push_back(*death);
    }
  }
  return earliest(dead);
}

bool Deaths::is_left_waiting(std::size_t process) const {
  const Snapshot* last = snapshots_.at(process, std::min(recording_.wall, until_) - Millis(1));
  return last != nullptr && last->main != nullptr && !deaths_[process] &&
         (last->main->weight != Weight::working || last->main->state != WaitedFor::nothing) &&
         !includes(std::array{WaitedFor::client, WaitedFor::input, WaitedFor::garbage_collector},
                   last->main->state);
}

/// A rank that exited with status 0, if the others then lost a peer or were left waiting for one.
std::optional<Death> Deaths::rank_that_left(const std::optional<Death>& first_to_fail) const {
  const auto waits_for_peers = [&](std::size_t rank) {
    return is_left_waiting(rank) &&
           includes(std::array{WaitedFor::ranks, WaitedFor::connection, WaitedFor::path, WaitedFor::peer},
                    snapshots_.at(rank, std::min(recording_.wall, until_) - Millis(1))->main->state);
  };
  if (first_to_fail ? !first_to_fail->is_about(ErrorTopic::peer)
                    : !any_where(ranks_.all(), waits_for_peers)) {
    return std::nullopt;
  }
  std::vector<Death> gone;
  for (const std::size_t rank : ranks_.all()) {
    const Process& process = recording_.processes[rank];
    const bool in_time = process.end < (first_to_fail ? first_to_fail->at + time_to_be_seen_dead : until_);
    if (process.exit && !process.exit->failed() && in_time && !was_replaced(rank)) {
      gone.push_back({rank, process.end});
    }
  }
  return earliest(gone);
}

/// For a command that has not failed itself: its launcher hangs, or has ended as if all were well.
bool Deaths::is_never_made_up_for(const Death& death) const {
  const int parent = recording_.processes[death.process].parent;
  if (parent == no_entry || !is_grave(death) ||
      death.signal_sender.value_or(death.process) != death.process) {
    return false;
  }
  const auto above = static_cast<std::size_t>(parent);
  const Process& waiter = recording_.processes[above];
  const bool gave_up = above == 0 && waiter.exit && !deaths_[0];
  return (gave_up || is_left_waiting(above)) && !moved_on(above, death, std::min(waiter.end, until_));
}

std::optional<Death> Deaths::first() const {
  const std::optional<Death> rank = first_dead_rank();
  if (auto left = rank_that_left(rank)) {
    return left;
  }
  if (rank) {
    return origin_of(*rank);
  }
  if (deaths_.empty()) {
    return std::nullopt;
  }
  if (deaths_[0]) {
    return origin_of(*deaths_[0]);
  }
  std::vector<Death> unanswered;
  for (const std::optional<Death>& death : deaths_) {
    if (death && is_never_made_up_for(*death)) {
      unanswered.push_back(*death);
    }
  }
  const std::optional<Death> death = earliest(unanswered);
  return death ? std::optional(origin_of(*death)) : std::nullopt;
}

}  // namespace gpuprobe::analyse

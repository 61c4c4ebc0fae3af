#include "gpuprobe/record/process_watcher.hpp"

#include "gpuprobe/record/process_facts.hpp"
#include "gpuprobe/util/error.hpp"
#include "gpuprobe/util/ranges.hpp"

namespace gpuprobe::record {
namespace {

/// A thread that has not run for this long is looked at only on some ticks, and gives up its perf ring.
constexpr Millis idle_after = Seconds(1);
constexpr std::uint64_t ticks_between_idle_looks = 4;

/// The last number on the NSpid line is the one in the innermost namespace.
int number_in_own_namespace(int pid, int tid) {
  for (const auto& line : split(read_proc(pid, fmt::format("task/{}/status", tid)).value_or(""), "\n")) {
    if (line.starts_with("NSpid:")) {
      return parse_integer<int>(split(line, " \t").back()).value_or(tid);
    }
  }
  return tid;
}

bool is_same_activity(const ThreadSample& a, const ThreadSample& b) {
  return std::tie(a.state, a.python, a.native, a.wait, a.collecting) ==
         std::tie(b.state, b.python, b.native, b.wait, b.collecting);
}

}  // namespace

void SamplingTools::note_limit(report::SamplingLimit kind, const std::string& cause) {
  if (!any_where(recording.limits, [&](const Limit& limit) { return limit.kind == kind; })) {
    recording.limits.push_back({kind, cause});
  }
}

ProcessWatcher::ProcessWatcher(SamplingTools& tools, int pid, const ProcessStatus& status, int parent,
                               Millis now)
    : tools_(tools),
      pid_(pid),
      own_pid_(number_in_own_namespace(pid, pid)),
      position_(static_cast<int>(tools.recording.processes.size())),
      status_(status),
      reads_(pid),
      channels_(pid),
      exit_(pid),
      last_tick_(now) {
  tools.recording.processes.push_back({.pid = pid, .parent = parent, .start = now, .end = now});
  if (own_pid_ != pid) {
    process().inner_pid = own_pid_;
  }
  begin_execution(status, now);
}

void ProcessWatcher::begin_execution(const ProcessStatus& status, Millis now) {
  status_ = status;
  image_.emplace(pid_, tools_.objects, tools_.stacks);
  job_.emplace(pid_);
  for (auto& [tid, thread] : threads_) {
    if (thread.perf) {
      thread.perf->take();
    }
  }
  process().executions.push_back(describe_execution(pid_, now));
  process().executions.back().forked = status.forked;
  next_description_ = now;
}

/// Programs change their variables and load the driver as they go, so this is repeated ever less often.
void ProcessWatcher::describe_program(Millis now) {
  Process& own = process();
  Execution& execution = own.executions.back();
  execution.end = now;
  image_->keep_current(now);
  if (now < next_description_) {
    return;
  }
  next_description_ = now + std::clamp<Millis>((now - execution.start) / 2, Millis(10), Seconds(1));
  // The mappings are read at least once a second.
  description_is_stale_ = now - last_ran_ <= Seconds(1);
  const Strings objects = image_->object_paths();
  execution.loaded_driver = execution.loaded_driver || any_where(objects, [](const std::string& path) {
                              return base_name(path).starts_with("libcuda.so");
                            });
  if (tools_.recording.attached && position_ == 0) {
    tools_.recording.objects = objects;
  }
  own.place = tools_.places.place_of(pid_).value_or(own.place);
  if (tools_.read_stacks) {
    channels_.look(now, tools_.waits.fifos(), own.channels);
  }
  const Environment environment = image_->environment();
  describe_surroundings(environment, objects, own);
  describe_job(environment, objects);
  count_moved_data(now);
  if (const PythonReader* python = image_->python()) {
    own.python = python->version();
  }
  own.unknown_python = image_->has_unknown_python();
}

void ProcessWatcher::describe_job(const Environment& environment, const Strings& objects) {
  if (environment.empty()) {
    return;  // it is ending, or may not be read
  }
  std::vector<PythonCall> calls;
  if (PythonReader* python = tools_.read_stacks ? image_->python() : nullptr) {
    python->find_threads(own_pid_);
    calls = python->job_calls_of(own_pid_);
  }
  process().job = job_->read(process().executions.back().arguments, environment, objects, std::move(calls));
}

/// A download or a read from slow storage takes next to no CPU time. The kernel does not count what comes
/// from a socket, but that is written to a file or kept.
void ProcessWatcher::count_moved_data(Millis now) {
  constexpr double least_bytes_per_second = 64 * KiB;
  if (data_count_ && now - data_count_->at < Millis(500)) {
    return;
  }
  const std::string counts = read_proc(pid_, "io").value_or("");
  const DataCount count{now, keyed_number(counts, "rchar:") + keyed_number(counts, "wchar:"),
                        keyed_number(read_proc(pid_, "status").value_or(""), "VmRSS:") * KiB};
  const DataCount before = std::exchange(data_count_, count).value_or(count);
  const auto growth = [](std::uint64_t from, std::uint64_t to) {
    return static_cast<double>(to - std::min(from, to));
  };
  const double bytes =
      std::max(growth(before.moved, count.moved), growth(before.resident, count.resident) / 4);
  if (bytes <= least_bytes_per_second * Seconds(now - before.at).count()) {
    return;
  }
  std::vector<Interval>& moving = process().moving_data;
  if (moving.empty() || moving.back().end < before.at) {
    moving.push_back({before.at, now});
  }
  // The data moved no later than the process last ran.
  moving.back().end = before.at;
  for (const auto& [tid, thread] : threads_) {
    moving.back().end = std::max(moving.back().end, thread.last_ran);
  }
}

/// A lock can pass from one owner to the next while its waiter sleeps, so this is repeated ever less often.
void ProcessWatcher::examine_blockage(int tid, WatchedThread& thread, Millis now) {
  constexpr std::size_t most_blockages = 4;
  thread.next_examination = now + std::max(idle_after, (now - thread.last_ran) / 4);
  Thread& record = process().threads[thread.position];
  const auto call = parse_blocked_call(read_proc(pid_, fmt::format("task/{}/syscall", tid)).value_or(""));
  if (!call || record.samples.empty()) {
    return;
  }
  std::optional<Blockage> blockage =
      tools_.blockages.find(pid_, *call, tools_.recording.wait_of(record.samples.back()), now);
  if (!record.blockages.empty() && !record.blockages.back().until) {
    record.blockages.pop_back();
  }
  if (!blockage) {
    return;
  }
  const auto* owner =
      first_where(threads_, [&](const auto& other) { return other.second.own_tid == blockage->owner; });
  blockage->owner = owner != nullptr ? std::optional(owner->first) : std::nullopt;
  blockage->joins = blockage->joins && owner != nullptr;
  blockage->at = thread.last_ran;
  if (record.blockages.size() == most_blockages) {
    record.blockages.erase(record.blockages.begin());
  }
  record.blockages.push_back(std::move(*blockage));
}

void ProcessWatcher::list_threads(Millis now) {
  std::vector<int> tids = numbered_entries(fmt::format("/proc/{}/task", pid_));
  tids.insert(tids.begin(), pid_);
  for (const int tid : tids) {
    if (!threads_.contains(tid)) {
      threads_[tid] = {.position = process().threads.size(),
                       .own_tid = own_pid_ == pid_ ? tid : number_in_own_namespace(pid_, tid),
                       .last_ran = now};
      process().threads.push_back({tid});
    }
  }
  threads_changed_ = false;
}

StackId ProcessWatcher::python_stack(const WatchedThread& thread, StackId last, Millis now) {
  constexpr int attempts = 3;
  PythonReader* python = image_->python();
  if (python == nullptr) {
    return no_stack;
  }
  if (std::exchange(python_threads_listed_, now) != now) {
    python->find_threads(own_pid_);
  }
  std::optional<StackId> stack;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    stack = python->stack_of(thread.own_tid);
    // A read that a call from C overtakes can also look like an empty stack.
    if (stack && (*stack != no_stack || last == no_stack)) {
      break;
    }
  }
  return stack.value_or(last);
}

StackId ProcessWatcher::unwind(const StackCopy& copy, const ThreadSample& sample) {
  image_->ensure_mapped(copy.registers.pc, sample.at);
  return tools_.unwinder.unwind(
      copy, [&](std::uint64_t address) { return image_->locate(address); }, sample.python != no_stack);
}

StackId ProcessWatcher::running_stack(int tid, WatchedThread& thread, const ThreadSample& last,
                                      const ThreadSample& current) {
  if (!thread.perf) {
    thread.perf = std::make_unique<PerfSampler>(tid);
    const int refusal = thread.perf->refusal();
    if (refusal != 0 && refusal != ESRCH) {
      tools_.note_limit(report::SamplingLimit::native_stacks, errno_text(refusal));
    }
  }
  if (const auto sample = thread.perf->take()) {
    return unwind({sample->registers, sample->stack}, current);
  }
  // It has been in the kernel, or waiting for a processor.
  const bool is_same_program = last.at >= process().executions.back().start;
  if (is_same_program && last.state == ThreadState::running && last.python == current.python) {
    return last.native;
  }
  return no_stack;
}

ThreadSample ProcessWatcher::observe(int tid, WatchedThread& thread, const ThreadSample& last, Millis now) {
  constexpr std::size_t blocked_stack_bytes = 32 * KiB;
  const std::string task = fmt::format("task/{}/", tid);
  ThreadSample sample{.at = now};
  const bool reads_call = tools_.read_stacks && tools_.kernel_shows_calls;
  const auto call_text = reads_call ? read_proc(pid_, task + "syscall") : std::nullopt;
  if (!call_text) {
    const int cause = errno;
    const auto status = status_of(pid_, task);
    if (!status || status->state == 'Z') {
      sample.state = ThreadState::ended;
      return sample;
    }
    // Many kernels give a thread's files to root once it has let go of its memory.
    const bool is_leaving = cause == ESRCH || status->exiting || !cpu_time_of(pid_);
    if (reads_call && !is_leaving && !read_proc(pid_, task + "syscall")) {
      tools_.note_limit(report::SamplingLimit::process_memory, errno_text(cause));
    }
    sample.state = status->state == 'R' ? ThreadState::running : ThreadState::blocked;
    if (tools_.read_stacks && !tools_.kernel_shows_calls) {
      sample.python = python_stack(thread, last.python, now);
    }
    sample.last_read = tools_.now();
    return sample;
  }
  const auto call = parse_blocked_call(*call_text);
  sample.python = python_stack(thread, last.python, now);
  sample.last_read = tools_.now();
  if (!call) {
    sample.collecting =
        sample.python != no_stack && image_->python() != nullptr && image_->python()->is_collecting_garbage();
    sample.native = running_stack(tid, thread, last, sample);
    return sample;
  }
  sample.state = ThreadState::blocked;
  // A thread that a signal has stopped still shows the call that it was in.
  sample.wait = tools_.stacks.intern(status_.state == 'T' ? Wait{WaitedFor::stopped}
                                                          : tools_.waits.find(pid_, tid, *call));
  const std::string stack = ProcessMemory(pid_).read(call->stack_pointer, blocked_stack_bytes);
  if (stack.empty() && errno == EPERM) {
    tools_.note_limit(report::SamplingLimit::process_memory, errno_text(EPERM));
  }
  sample.native = unwind({{.pc = call->program_counter, .sp = call->stack_pointer}, stack}, sample);
  if (thread.perf) {
    thread.perf->take();
  }
  return sample;
}

/// `schedule` has the nanoseconds on a core, those in the run queue, and the number of turns on a core.
void ProcessWatcher::count_schedule(const std::string& schedule, Millis tick, bool is_new,
                                    WatchedThread& thread, ThreadSample& sample) {
  constexpr Millis longest_turn_in_queue = Seconds(1);
  const Strings columns = split(schedule, " \n");
  const auto column = [&](std::size_t at) {
    return at < columns.size() ? parse_integer<std::uint64_t>(columns[at]).value_or(0) : 0;
  };
  const Millis cpu = std::chrono::nanoseconds(column(0));
  const Millis queued = std::chrono::nanoseconds(column(1));
  const std::uint64_t turns = column(2) - std::min(std::exchange(thread.turns, column(2)), column(2));
  const bool is_first_look = std::exchange(thread.schedule, schedule).empty();
  const Millis used = std::min(cpu - std::exchange(thread.cpu, cpu), tick + Millis(10));
  sample.cpu += used;
  if (sample.state == ThreadState::blocked || is_first_look) {
    thread.queued = queued;
  }
  if (sample.state == ThreadState::blocked) {
    sample.sleeps += is_new ? 1 : static_cast<std::uint32_t>(turns);
    return;
  }
  // The kernel counts a stay in the queue only as it ends, so a long one is spread over the ticks that
  // follow.
  thread.queued = std::max(thread.queued, queued - longest_turn_in_queue);
  const Millis share = std::clamp(queued - thread.queued, Millis{}, tick);
  sample.queued += share;
  thread.queued += share;
}

bool ProcessWatcher::sample_thread(int tid, WatchedThread& thread, const Interval& tick) {
  std::vector<ThreadSample>& samples = process().threads[thread.position].samples;
  const ThreadSample last = samples.empty() ? ThreadSample{.state = ThreadState::ended} : samples.back();
  const auto schedule = read_proc(pid_, fmt::format("task/{}/schedstat", tid));
  // A thread that has been woken, and waits for a processor, shows that only in its state.
  const bool unchanged = schedule == thread.schedule && last.state == ThreadState::blocked &&
                         (tid != pid_ || status_.state != 'R');
  // A wait is read twice: the first time, the memory map may not yet show what was loaded just before it.
  if (std::exchange(thread.settled, unchanged) && unchanged) {
    return false;
  }
  const ThreadSample sample = observe(tid, thread, last, tick.end);
  const bool is_new = !is_same_activity(sample, last);
  if (is_new) {
    samples.push_back(sample);
  }
  if (sample.state == ThreadState::ended) {
    threads_changed_ = true;
    return false;
  }
  samples.back().last_read = sample.last_read;
  if (schedule) {
    count_schedule(*schedule, tick.end - tick.start, is_new, thread, samples.back());
  } else if (sample.state == ThreadState::running) {
    samples.back().cpu += tick.end - tick.start;
  }
  thread.last_ran = tick.end;
  thread.next_examination = tick.end + idle_after;
  if (auto& blockages = process().threads[thread.position].blockages;
      !blockages.empty() && !blockages.back().until) {
    blockages.back().until = tick.start;
  }
  any_running_ = any_running_ || sample.state == ThreadState::running;
  const Wait wait =
      sample.wait != no_entry ? tools_.recording.waits[static_cast<std::size_t>(sample.wait)] : Wait();
  waits_for_pages_ = waits_for_pages_ || wait.kind == WaitedFor::page_fault;
  if (tools_.read_stacks) {
    reads_.look_at_thread(tid, tick, wait.kind == WaitedFor::file ? wait.object : "", process().reads);
  }
  return true;
}

bool ProcessWatcher::sample(Millis now, std::vector<int>& children) {
  const Interval tick{std::exchange(last_tick_, now), now};
  const bool looks_at_idle = ++ticks_ % ticks_between_idle_looks == 0;
  const auto cpu = cpu_time_of(pid_);
  const bool has_run = std::exchange(cpu_, cpu) != cpu || any_running_ || !cpu;
  if (!has_run && !looks_at_idle) {
    process().end = process().executions.back().end = now;
    return true;
  }
  const auto status = execution_status_of(pid_);
  if (!status || status->started != status_.started || status->has_ended()) {
    return false;
  }
  if (!status->signalled) {
    process().dying_since.reset();
  } else if (!process().dying_since) {
    process().dying_since = tools_.now();
    return true;  // a sample now would date from before its death
  }
  const bool new_stack = status->stack_address != status_.stack_address && status->stack_address != 0;
  // Under gVisor a fork is told by its likeness to its parent, which ends with the parent too.
  const bool first_exec = status->forked != status_.forked && tools_.kernel_shows_calls;
  if (new_stack || first_exec) {
    begin_execution(*status, now);
  }
  status_.state = status->state;
  process().end = now;
  if (threads_changed_ || std::cmp_not_equal(status->threads, threads_.size())) {
    list_threads(now);
  }
  if (has_run) {
    last_ran_ = now;
    description_is_stale_ = true;
  }
  if (description_is_stale_) {
    describe_program(now);
  }
  any_running_ = false;
  waits_for_pages_ = false;
  for (auto& [tid, thread] : threads_) {
    const bool idle = tid != pid_ && now - thread.last_ran > idle_after;
    if (idle) {
      thread.perf.reset();
    }
    if ((!idle || looks_at_idle) && sample_thread(tid, thread, tick)) {
      for (const auto& child :
           split(read_proc(pid_, fmt::format("task/{}/children", tid)).value_or(""), " ")) {
        children.push_back(parse_integer<int>(child).value_or(pid_));
      }
    }
    if (tools_.read_stacks && looks_at_idle && now >= thread.next_examination) {
      examine_blockage(tid, thread, now);
    }
  }
  std::erase_if(threads_, [&](const auto& entry) {
    const std::vector<ThreadSample>& samples = process().threads[entry.second.position].samples;
    return entry.first != pid_ && (samples.empty() || samples.back().state == ThreadState::ended);
  });
  if (tools_.read_stacks) {
    reads_.look_at_mappings(now, waits_for_pages_, process().reads);
  }
  return true;
}

void ProcessWatcher::finish(Millis now) {
  if (!process().exit) {
    process().exit = exit_.exit(status_.started);
  }
  channels_.finish(now, process().channels);
  process().end = process().executions.back().end = now;
  for (const auto& [tid, thread] : threads_) {
    process().threads[thread.position].samples.push_back({.at = now, .state = ThreadState::ended});
  }
}

}  // namespace gpuprobe::record

#include "gpuprobe/record/log_reader.hpp"

#include <link.h>

#include "gpuprobe/host/kernel_driver.hpp"
#include "gpuprobe/record/ending_reader.hpp"
#include "gpuprobe/record/shortage_reader.hpp"
#include "gpuprobe/record/sockets.hpp"
#include "gpuprobe/report/lookup.hpp"
#include "gpuprobe/util/ranges.hpp"
#include "gpuprobe/util/reader.hpp"

namespace gpuprobe::record {
namespace {

using inject::Note;
using inject::Role;

CallKind kind_of_call(const LogEntry& entry) {
  switch (entry.hook->role) {
    case Role::init:
      return CallKind::init;
    case Role::retain_context:
    case Role::create_context:
    case Role::green_context:
      return CallKind::create_context;
    case Role::release_context:
      return CallKind::release_context;
    case Role::load_image:
      return CallKind::load_image;
    case Role::module:
      return CallKind::module;
    case Role::allocate:
    case Role::allocate_other:
      return CallKind::allocate;
    case Role::pin:
      return CallKind::pin;
    case Role::upload:
      return CallKind::upload;
    case Role::copy:
      return CallKind::copy;
    case Role::wait:
    case Role::blocking_copy:
      return CallKind::wait;
    case Role::begin_capture:
      return CallKind::begin_capture;
    case Role::finish_graph:
      return CallKind::finish_graph;
    case Role::compile:
      return CallKind::compile;
    case Role::jit:
      return CallKind::jit;
    case Role::launch:
      return entry.values[inject::launch_ordinal] == 0 ? CallKind::first_launch : CallKind::later_launch;
    default:
      return CallKind::query;
  }
}

report::LibraryOrigin origin_of_step(std::uint64_t step) {
  if (step == LA_SER_RUNPATH) {
    return report::LibraryOrigin::rpath;
  }
  return step == LA_SER_LIBPATH ? report::LibraryOrigin::library_path : report::LibraryOrigin::system;
}

Device device_in(std::string_view text) {
  const auto facts =
      text.size() == sizeof(inject::Device) ? value_at<inject::Device>(text, 0) : inject::Device{};
  Device device{
      .name = std::string(string_at({facts.name.data(), facts.name.size()}, 0)),
      .pci_bus_id = report::format_pci_address(facts.address.domain, facts.address.bus, facts.address.slot),
      .ordinal = facts.ordinal};
  device.mig = contains(device.name, "MIG");
  device.uuid = report::format_uuid({facts.uuid.data(), facts.uuid.size()}, device.mig);
  if (facts.major > 0 && facts.major < 100 && facts.minor >= 0 && facts.minor < 10) {
    device.arch = cuda::Arch{facts.major * 10 + facts.minor};
  }
  if (facts.driver > 0) {
    device.driver_release = cuda::Version::from_api(facts.driver);
  }
  return device;
}

/// The memory of a traced program, as far as the log has told.
struct ProgramState {
  int position = 0;
  bool initialised = false;
  /// By load address. An object that is loaded later takes the place of one that was closed.
  std::map<std::uint64_t, ObjectFile*> objects;
  /// The end of each pinned range, by its start.
  std::map<std::uint64_t, std::uint64_t> pinned;
  /// The library load that is still to be named.
  std::optional<std::size_t> loading;
  /// The search that the loader began last.
  std::optional<std::size_t> search;

  [[nodiscard]] std::optional<CodeAddress> locate(std::uint64_t address) const {
    const auto after = objects.upper_bound(address);
    if (after == objects.begin()) {
      return std::nullopt;
    }
    const auto& [base, object] = *std::prev(after);
    // Opening a file only to learn that a stray word lies far past its end would use up descriptors.
    const bool inside = address - base < 4 * GiB && object->offset_of(address - base);
    return inside ? std::optional(CodeAddress{object, address - base}) : std::nullopt;
  }

  [[nodiscard]] bool is_pinned(std::uint64_t address) const {
    const auto after = pinned.upper_bound(address);
    return after != pinned.begin() && address < std::prev(after)->second;
  }

  void add_source(std::uint64_t address, Call& call) const {
    if (const auto place = locate(address)) {
      call.sources.push_back({place->object->path(), place->object->offset_of(place->address).value_or(0)});
    }
  }
};

class LogReader {
 public:
  LogReader(const SharedLog& log, const UploadFiles& uploads, ObjectFiles& objects, Unwinder& unwinder,
            Recording& recording)
      : log_(log), uploads_(uploads), objects_(objects), unwinder_(unwinder), recording_(recording) {}

  void read() {
    for (std::size_t index = 0; index < log_.size(); ++index) {
      LogEntry entry = log_.at(index);
      if (entry.note == Note::none || entry.start > recording_.wall) {
        continue;
      }
      if (entry.end > recording_.wall && entry.note != Note::polling) {
        entry.end.reset();
      }
      if (entry.note == Note::process) {
        begin_program(entry);
      } else if (const auto state = states_.find(entry.pid); state != states_.end()) {
        take(entry, index, state->second);
      }
    }
  }

 private:
  TracedProgram& program_of(const ProgramState& state) {
    return recording_.programs[static_cast<std::size_t>(state.position)];
  }

  void begin_program(const LogEntry& entry) {
    if (const auto earlier = states_.find(entry.pid); earlier != states_.end()) {
      TracedProgram& replaced = program_of(earlier->second);
      replaced.end = replaced.end.value_or(entry.start);
    }
    TracedProgram program{.pid = entry.pid,
                          .path = std::string(entry.text),
                          .start = entry.start,
                          .launches = entry.values[inject::launch_count]};
    ProgramState state{.position = static_cast<int>(recording_.programs.size())};
    if (const auto parent = states_.find(static_cast<int>(entry.values[inject::forked_from]));
        parent != states_.end()) {
      program.forked_from = parent->second.position;
      program.forked_after_init = parent->second.initialised || program_of(parent->second).forked_after_init;
      state.objects = parent->second.objects;
    }
    recording_.programs.push_back(std::move(program));
    states_[entry.pid] = std::move(state);
  }

  void take(const LogEntry& entry, std::size_t index, ProgramState& state) {
    const std::string text(entry.note == Note::context ? "" : entry.text);
    switch (entry.note) {
      case Note::exit:
        program_of(state).end = entry.start;
        return;
      case Note::object:
        return add_object(entry, state);
      case Note::loading:
        if (entry.end) {
          state.loading = recording_.calls.size();
          recording_.calls.push_back({.kind = CallKind::library_load,
                                      .program = state.position,
                                      .tid = entry.tid,
                                      .start = entry.start,
                                      .end = entry.end});
        }
        return;
      case Note::call:
      case Note::context:
        return add_call(entry, index, state);
      case Note::polling:
        recording_.loops.push_back(loop_in(entry));
        return;
      case Note::refusal:
      case Note::limits:
      case Note::gpu_memory:
        return read_shortage(entry, recording_.resources);
      case Note::bypass:
        program_of(state).bypassing_objects.push_back(text);
        return;
      case Note::variable:
        return add_variable(text);
      case Note::cache_entry:
        recording_.jit_cache.push_back({entry.pid, text, entry.values[0] != 0});
        return;
      case Note::withdrawal:
        program_of(state).withdrawn = true;
        return;
      case Note::search:
        return begin_search(entry, state);
      case Note::candidate:
        return add_candidate(entry, state);
      case Note::exit_status:
        program_of(state).exit_status = static_cast<int>(entry.values[0]);
        return;
      case Note::driver_version:
        return add_version_query(entry, state);
      default:
        return;
    }
  }

  void begin_search(const LogEntry& entry, ProgramState& state) {
    const auto user = state.objects.find(entry.values[0]);
    state.search = recording_.searches.size();
    recording_.searches.push_back(
        {.name = std::string(entry.text),
         .program = state.position,
         .at = entry.start,
         .needed_by = user != state.objects.end() ? user->second->path() : program_of(state).path});
  }

  /// The loader stops at the first file that will do, so the last one that it tried decides.
  void add_candidate(const LogEntry& entry, const ProgramState& state) {
    if (!state.search) {
      return;
    }
    LibrarySearch& search = recording_.searches[*state.search];
    const std::string path = tidy_path(std::string(entry.text));
    const std::string directory = fs::path(path).parent_path();
    search.found = path_exists(path) ? std::optional(path) : std::nullopt;
    search.origin = origin_of_step(entry.values[0]);
    if (path_exists(directory) && !includes(search.searched, directory)) {
      search.searched.push_back(directory);
    }
  }

  void add_version_query(const LogEntry& entry, const ProgramState& state) {
    const auto caller = state.locate(entry.registers.pc);
    const int version = static_cast<int>(entry.values[0]);
    if (caller && version > 0) {
      recording_.version_queries.push_back(
          {state.position, caller->object->path(), cuda::Version::from_api(version)});
    }
  }

  void add_variable(const std::string& text) {
    const std::size_t equals = text.find('=');
    auto& value = recording_.driver_variables[text.substr(0, equals)];
    value = equals != std::string::npos ? std::optional(text.substr(equals + 1)) : std::nullopt;
  }

  void add_object(const LogEntry& entry, ProgramState& state) {
    const bool is_tracer = entry.text.empty();
    const std::string path = is_tracer ? log_.tracer_path() : tidy_path(std::string(entry.text));
    state.objects[entry.values[0]] = &objects_.at(path);
    if (is_tracer || base_name(path).starts_with("linux-vdso")) {
      return;
    }
    program_of(state).objects.push_back({path, entry.start});
    if (const auto loading = std::exchange(state.loading, std::nullopt)) {
      recording_.calls[*loading].function = base_name(path);
    }
    if (!recording_.driver && base_name(path).starts_with("libcuda.so")) {
      const host::DriverFile file = host::describe_driver_file(path);
      recording_.driver = {.path = file.path, .version = file.version};
    }
  }

  /// The driver keeps a pointer to the module that it is loading. The one nearest the top of the stack is
  /// current.
  static void add_jit_sources(const LogEntry& entry, const ProgramState& state, Call& call) {
    constexpr std::size_t most_sources = 64;
    std::vector<std::uint64_t> words(entry.values.begin(), entry.values.end());
    for (std::size_t at = 0; at + sizeof(std::uint64_t) <= entry.stack.size(); at += sizeof(std::uint64_t)) {
      words.push_back(value_at<std::uint64_t>(entry.stack, at));
    }
    for (std::size_t at = 0; at < words.size() && call.sources.size() < most_sources; ++at) {
      state.add_source(words[at], call);
      if (!call.sources.empty() && starts_with_any(base_name(call.sources.back().path),
                                                   {"libcuda.so", "libnvidia-", "libc.so", "ld-"})) {
        call.sources.pop_back();
      }
    }
  }

  void add_call(const LogEntry& entry, std::size_t index, ProgramState& state) {
    Call call{.kind = kind_of_call(entry),
              .function = entry.function(),
              .program = state.position,
              .tid = entry.tid,
              .start = entry.start,
              .end = entry.end,
              .result = entry.result};
    if (!entry.stack.empty()) {
      call.stack = unwinder_.unwind(
          {entry.registers, entry.stack}, [&](std::uint64_t address) { return state.locate(address); },
          false);
    }
    if (call.kind == CallKind::init) {
      state.initialised = true;
    } else if (call.kind == CallKind::pin && call.result == 0) {
      call.bytes = entry.values[inject::pinned_size];
      state.pinned[entry.values[inject::pinned_address]] = entry.values[inject::pinned_address] + call.bytes;
    } else if (call.kind == CallKind::upload && call.result == 0) {
      call.bytes = entry.values[inject::upload_size];
      call.pinned = state.is_pinned(entry.values[inject::upload_source]);
      if (const auto file = uploads_.find(index); file != uploads_.end()) {
        call.sources.push_back({file->second});
      }
    } else if (entry.is(Role::allocate) && call.result != 0) {
      call.bytes = entry.values[1];
    } else if (entry.is(Role::launch)) {
      const auto caller = state.locate(entry.registers.pc);
      if (caller && base_name(caller->object->path()).starts_with("libnccl")) {
        call.sources.push_back({caller->object->path()});
      }
    } else if (call.kind == CallKind::load_image) {
      const std::size_t image_argument = call.function == "cuLinkAddData" ? 2 : 1;
      state.add_source(entry.values[image_argument], call);
    } else if (call.kind == CallKind::compile) {
      state.add_source(entry.values[inject::compiler_address], call);
    } else if (call.kind == CallKind::jit && !entry.stack.empty()) {
      add_jit_sources(entry, state, call);
    }
    if (entry.note == Note::context) {
      const std::uint64_t operations = entry.values[inject::context_operations];
      const std::uint64_t bytes = entry.values[inject::context_bytes];
      recording_.contexts.push_back(
          {static_cast<int>(recording_.calls.size()), device_in(entry.text), operations, bytes,
           operations >= inject::counted_operations || bytes >= inject::counted_bytes});
    }
    recording_.calls.push_back(std::move(call));
  }

  const SharedLog& log_;
  const UploadFiles& uploads_;
  ObjectFiles& objects_;
  Unwinder& unwinder_;
  Recording& recording_;
  std::map<int, ProgramState> states_;
};

}  // namespace

Loop loop_in(const LogEntry& entry) {
  constexpr std::array kinds{WaitedFor::path,        WaitedFor::lock,  WaitedFor::peer,
                             WaitedFor::name_lookup, WaitedFor::child, WaitedFor::spin};
  const auto child = static_cast<int>(entry.values[inject::loop_child]);
  Loop loop{.kind = kinds[std::min<std::size_t>(entry.values[inject::loop_kind], kinds.size() - 1)],
            .object = std::string(entry.text),
            .pid = entry.pid,
            .tid = entry.tid,
            .start = entry.start,
            .end = entry.end.value_or(entry.start),
            .rounds = entry.values[inject::loop_rounds],
            .tries = entry.values[inject::loop_tries],
            .child = child > 0 ? std::optional(child) : std::nullopt};
  if (loop.kind == WaitedFor::peer) {
    loop.object = endpoint_from(entry.text).value_or(Endpoint()).str();
  }
  return loop;
}

void read_log(const SharedLog& log, const UploadFiles& uploads, ObjectFiles& objects, Unwinder& unwinder,
              Recording& recording) {
  recording.calls.reserve(log.size());
  LogReader(log, uploads, objects, unwinder, recording).read();
  read_endings(log, recording);
  if (log.overflowed()) {
    recording.blind_spots.emplace_back("The tracer ran out of room, so later calls are missing.");
  }
  if (log.header().missed_bindings) {
    recording.blind_spots.emplace_back(
        "Calls to the driver and to CUDA's compilers from libraries opened with RTLD_NOW were not traced: "
        "glibc "
        "before 2.35 does not show them, and /proc/self/mem could not be written.");
  }
  const bool compiled =
      any_where(recording.calls, [](const Call& call) { return call.kind == CallKind::jit; });
  if (log.header().old_loader && compiled && recording.driver_variables.empty()) {
    recording.blind_spots.emplace_back(
        "The driver's hits and stores in its JIT cache were not counted: glibc before 2.35 does not show the "
        "calls of a driver that is opened with RTLD_NOW.");
  }
}

}  // namespace gpuprobe::record

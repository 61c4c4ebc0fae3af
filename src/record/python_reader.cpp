#include "gpuprobe/record/python_reader.hpp"

#include <utf8proc.h>

#include "gpuprobe/cuda/frameworks.hpp"
#include "gpuprobe/record/job_facts.hpp"
#include "gpuprobe/util/reader.hpp"

namespace gpuprobe::record {
namespace {

// The same in every release.
constexpr std::uint64_t next_thread_state = 8;

/// From 3.14 the low bits of a reference are flags.
constexpr std::uint64_t without_flags(std::uint64_t reference) { return reference & ~std::uint64_t{3}; }

/// Before 3.11 there is no Py_Version, but each release added functions.
std::optional<cuda::Version> version_by_exports(ObjectFile& interpreter) {
  for (const auto& [function, minor] :
       {std::pair{"Py_NewRef", 10}, {"PyFrame_GetCode", 9}, {"PyCode_NewWithPosOnlyArgs", 8}}) {
    if (interpreter.exported(function)) {
      return cuda::Version{3, minor};
    }
  }
  return std::nullopt;
}

/// From 3.13 the runtime begins with a table of offsets for debuggers.
PythonLayout::Runtime published_offsets(const ProcessMemory& memory, std::uint64_t runtime) {
  enum Entry : std::uint64_t { first_interpreter = 40, next_interpreter = 64, first_thread = 72 };
  return {memory.word(runtime + first_interpreter), memory.word(runtime + next_interpreter),
          memory.word(runtime + first_thread)};
}

/// From 3.13 a specialised call of a constructor has a frame of its own, which tracebacks leave out.
bool is_constructor_shim(std::string_view file) { return file == "__init__"; }

}  // namespace

std::optional<PythonReader> PythonReader::open(int pid, ObjectFile& interpreter, std::uint64_t bias,
                                               StackTable& stacks) {
  const ProcessMemory memory(pid);
  auto version = version_by_exports(interpreter);
  std::string patch_level;
  if (const auto address = interpreter.exported("Py_Version")) {
    const std::uint64_t number = memory.word(bias + *address);
    const auto part = [&](unsigned shift) { return static_cast<int>(number >> shift & 0xFFU); };
    version = cuda::Version{part(24), part(16)};
    patch_level = fmt::format(".{}", part(8));
  }
  const bool free_threaded = interpreter.exported("_Py_DecRefShared").has_value();
  const PythonLayout* layout = version ? python_layout(*version, free_threaded) : nullptr;
  const bool traces_references = interpreter.exported("_Py_PrintReferences").has_value();
  const auto runtime = interpreter.exported("_PyRuntime");
  if (layout == nullptr || traces_references || !runtime) {
    return std::nullopt;
  }
  PythonReader reader(pid, *layout, stacks);
  reader.version_ = version->str() + patch_level;
  reader.runtime_ = bias + *runtime;
  reader.code_type_ = bias + interpreter.exported("PyCode_Type").value_or(0);
  reader.string_type_ = bias + interpreter.exported("PyUnicode_Type").value_or(0);
  reader.integer_type_ = bias + interpreter.exported("PyLong_Type").value_or(0);
  reader.cell_type_ = bias + interpreter.exported("PyCell_Type").value_or(0);
  return reader;
}

std::string PythonReader::text_of(std::uint64_t string) const {
  constexpr std::uint64_t longest = 1 * KiB;
  enum State : unsigned { kind_bits = 7, compact = 1U << 3U, ascii = 1U << 4U };
  const std::string head = memory_.read(string, layout_.string.ascii_text);
  if (head.size() < layout_.string.ascii_text ||
      value_at<std::uint64_t>(head, layout_.object.type) != string_type_) {
    return "";
  }
  const unsigned flags = value_at<std::uint8_t>(head, layout_.string.state);
  const unsigned state = flags >> layout_.string.kind_bit;
  const std::uint64_t length = std::min(value_at<std::uint64_t>(head, layout_.object.size), longest);
  if ((state & ascii) != 0 && (state & compact) != 0) {
    return memory_.read(string + layout_.string.ascii_text, length);
  }
  const std::size_t width = state & kind_bits;
  if ((state & compact) == 0 || width == 0 || width > sizeof(utf8proc_int32_t)) {
    return "";
  }
  const std::string units = memory_.read(string + layout_.string.unicode_text, length * width);
  std::string text;
  for (std::size_t at = 0; at + width <= units.size(); at += width) {
    utf8proc_int32_t letter = 0;
    units.copy(reinterpret_cast<char*>(&letter), width, at);
    std::array<utf8proc_uint8_t, 4> encoded{};
    text.append(encoded.begin(), encoded.begin() + utf8proc_encode_char(letter, encoded.data()));
  }
  return text;
}

std::optional<std::uint64_t> PythonReader::position_of_local(std::uint64_t names,
                                                             std::string_view wanted) const {
  constexpr std::uint64_t most_locals = 64;
  const std::uint64_t count = std::min(memory_.word(names + layout_.object.size), most_locals);
  for (std::uint64_t at = 0; at < count; ++at) {
    if (text_of(memory_.word(names + layout_.object.tuple_items + at * sizeof names)) == wanted) {
      return at;
    }
  }
  return std::nullopt;
}

/// The C library keeps the kernel's number somewhere in what a pthread_t points to. The main thread shows
/// where.
int PythonReader::thread_number(std::uint64_t identity, int own_pid) {
  if (layout_.version >= cuda::Version{3, 11}) {
    return static_cast<int>(identity);
  }
  if (tid_in_pthread_) {
    return static_cast<int>(memory_.word(identity + *tid_in_pthread_));
  }
  const std::string record = memory_.read(identity, 1 * KiB);
  for (std::size_t at = 0; at + sizeof own_pid <= record.size(); at += sizeof own_pid) {
    if (value_at<int>(record, at) == own_pid) {
      tid_in_pthread_ = at;
      return own_pid;
    }
  }
  return 0;
}

void PythonReader::find_threads(int own_pid) {
  if (layout_.version >= cuda::Version{3, 13}) {
    layout_.runtime = published_offsets(memory_, runtime_);
  }
  thread_states_.clear();
  int steps_left = 10'000;  // a torn list could be a ring
  std::uint64_t interpreter = memory_.word(runtime_ + layout_.runtime.first_interpreter);
  while (interpreter != 0 && --steps_left > 0) {
    std::uint64_t state = memory_.word(interpreter + layout_.runtime.first_thread);
    while (state != 0 && --steps_left > 0) {
      // The list has the newest first, and a thread that is starting still has its creator's identity.
      thread_states_[thread_number(memory_.word(state + layout_.thread.identity), own_pid)] = state;
      state = memory_.word(state + next_thread_state);
    }
    interpreter = memory_.word(interpreter + layout_.runtime.next_interpreter);
  }
}

bool PythonReader::is_collecting_garbage() const {
  const PythonLayout::Collector& collector = layout_.collector;
  const std::uint64_t owner = layout_.version < cuda::Version{3, 9}
                                  ? runtime_
                                  : memory_.word(runtime_ + layout_.runtime.first_interpreter);
  const std::uint64_t offset = collector.flag != 0 ? collector.flag
                                                   : memory_.word(runtime_ + collector.published_state) +
                                                         memory_.word(runtime_ + collector.published_flag);
  return static_cast<std::uint32_t>(memory_.word(owner + offset)) == 1;
}

PythonReader::Code* PythonReader::code_at(std::uint64_t address) {
  const std::size_t size = layout_.code.line_table + sizeof address;
  const std::string head = memory_.read(address, size);
  if (head.size() < size || value_at<std::uint64_t>(head, layout_.object.type) != code_type_) {
    return nullptr;
  }
  const auto field = [&](std::uint64_t offset) { return value_at<std::uint64_t>(head, offset); };
  const auto first_line = value_at<std::uint32_t>(head, layout_.code.first_line);
  const CodeIdentity identity{address, field(layout_.code.name), field(layout_.code.file),
                              field(layout_.code.line_table), first_line};
  if (const auto known = codes_.find(identity); known != codes_.end()) {
    return &known->second;
  }
  const std::uint64_t table = field(layout_.code.line_table);
  Code code{.function = text_of(field(layout_.code.name)),
            .file = text_of(field(layout_.code.file)),
            .first_line = static_cast<int>(first_line & 0xFFFFFFU),
            .line_table = memory_.read(table + layout_.object.bytes_content,
                                       std::min(memory_.word(table + layout_.object.size), 256 * KiB)),
            .local_names = field(layout_.code.local_names)};
  if (code.function.empty()) {
    return nullptr;
  }
  const std::string_view variable = cuda::telling_variable(code.file, code.function);
  if (!variable.empty()) {
    code.telling_local = position_of_local(code.local_names, variable);
  }
  return &codes_.emplace(identity, std::move(code)).first->second;
}

std::uint64_t PythonReader::first_instruction(std::string_view frame, std::uint64_t code) const {
  const auto& bytecode = layout_.thread_local_bytecode;
  const std::uint32_t copy = bytecode ? value_at<std::uint32_t>(frame, bytecode->index) : 0;
  if (copy == 0) {
    return code + layout_.code.instructions;
  }
  // The list starts with its length.
  return memory_.word(memory_.word(code + bytecode->copies) + (std::uint64_t{copy} + 1) * sizeof code);
}

std::int64_t PythonReader::instruction_offset(std::string_view frame, std::uint64_t code) const {
  const auto field = value_at<std::uint64_t>(frame, layout_.frame.instruction);
  if (layout_.version >= cuda::Version{3, 11}) {
    return static_cast<std::int64_t>(field - first_instruction(frame, code));
  }
  const std::int64_t last = static_cast<std::int32_t>(field);
  return layout_.version == cuda::Version{3, 10} ? 2 * last : last;
}

std::uint64_t PythonReader::local_of(std::uint64_t frame, std::uint64_t position) const {
  return without_flags(memory_.word(frame + layout_.frame.locals + position * sizeof frame));
}

int PythonReader::frame_in(Code& code, std::int64_t offset, std::uint64_t frame) {
  const auto intern = [&](std::string subject) {
    return stacks_->intern(Frame{code.function, code.file,
                                 python_line(layout_.version, code.line_table, code.first_line, offset),
                                 std::move(subject)});
  };
  if (code.telling_local) {
    return intern(text_of(local_of(frame, *code.telling_local)));
  }
  const auto [known, is_new] = code.frames.try_emplace(offset);
  if (is_new) {
    known->second = intern("");
  }
  return known->second;
}

std::optional<std::vector<PythonReader::LiveFrame>> PythonReader::frames_of(int own_tid) {
  constexpr int most_frames = 2000;
  constexpr std::size_t most_codes = 4000;
  constexpr std::uint8_t owned_by_c = 3;
  const auto state = thread_states_.find(own_tid);
  if (state == thread_states_.end()) {
    return std::vector<LiveFrame>();
  }
  if (codes_.size() > most_codes) {
    codes_.clear();
  }
  std::uint64_t frame = memory_.word(state->second + layout_.thread.frame);
  if (layout_.thread.then_frame && frame != 0) {
    frame = memory_.word(frame + *layout_.thread.then_frame);
  }
  std::vector<LiveFrame> frames;
  std::unordered_map<std::uint64_t, Code*> on_this_stack;
  for (int depth = 0; frame != 0 && depth < most_frames; ++depth) {
    const std::string head = memory_.read(frame, layout_.frame.locals);
    if (head.size() < layout_.frame.locals) {
      return std::nullopt;
    }
    const auto field = [&](std::uint64_t offset) { return value_at<std::uint64_t>(head, offset); };
    if (!layout_.frame.owner || value_at<std::uint8_t>(head, *layout_.frame.owner) < owned_by_c) {
      const std::uint64_t address = without_flags(field(layout_.frame.code));
      Code*& code = on_this_stack[address];
      if (code == nullptr) {
        code = code_at(address);
      }
      if (code == nullptr) {
        return std::nullopt;
      }
      if (!is_constructor_shim(code->file)) {
        frames.push_back({code, frame, instruction_offset(head, address)});
      }
    }
    frame = field(layout_.frame.previous);
  }
  return frames;
}

std::optional<StackId> PythonReader::stack_of(int own_tid) {
  const auto live = frames_of(own_tid);
  if (!live) {
    return std::nullopt;
  }
  std::vector<int> frames;
  for (const LiveFrame& frame : *live) {
    frames.push_back(frame_in(*frame.code, frame.offset, frame.address));
  }
  return stacks_->stack_of(frames);
}

/// A text, or a number from 0 to 2^30; otherwise empty.
std::string PythonReader::value_of(std::uint64_t object) const {
  const std::uint64_t content = layout_.object.size;
  // A variable that an inner function uses lies in a cell.
  if (memory_.word(object + layout_.object.type) == cell_type_) {
    object = memory_.word(object + content);
  }
  if (memory_.word(object + layout_.object.type) != integer_type_) {
    return text_of(object);
  }
  // The digits follow their count, which from 3.12 has three bits of flags below it. The lowest two are the
  // sign.
  const std::uint64_t count = memory_.word(object + content);
  const bool has_flags = layout_.version >= cuda::Version{3, 12};
  const std::uint64_t digits = has_flags ? count >> 3U : count;
  if (digits > 1 || (has_flags && (count & 2U) != 0)) {
    return "";
  }
  return std::to_string(
      digits == 0 ? 0 : static_cast<std::uint32_t>(memory_.word(object + content + sizeof count)));
}

PythonCall PythonReader::call_in(const LiveFrame& frame) {
  Code& code = *frame.code;
  if (!code.job_locals) {
    code.job_locals.emplace();
    for (const char* name : job_argument_names) {
      if (const auto position = position_of_local(code.local_names, name)) {
        code.job_locals->emplace(name, *position);
      }
    }
  }
  PythonCall call{code.file, code.function};
  for (const auto& [name, position] : *code.job_locals) {
    if (std::string value = value_of(local_of(frame.address, position)); !value.empty()) {
      call.arguments[name] = std::move(value);
    }
  }
  return call;
}

std::vector<PythonCall> PythonReader::job_calls_of(int own_tid) {
  const std::vector<LiveFrame> frames = frames_of(own_tid).value_or(std::vector<LiveFrame>());
  std::vector<PythonCall> calls;
  std::optional<int> depth_in_worker;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const Code& code = *frame->code;
    if (code.file.ends_with("/multiprocessing/process.py")) {
      // A forked worker has its parent's frames under its own.
      calls.clear();
      depth_in_worker = 0;
    } else if (starts_pool_tasks(code.file)) {
      depth_in_worker.reset();
    } else if (may_tell_of_job(code.file, code.function, depth_in_worker)) {
      calls.push_back(call_in(*frame));
      depth_in_worker = depth_in_worker ? std::optional(*depth_in_worker + 1) : std::nullopt;
    }
  }
  return calls;
}

}  // namespace gpuprobe::record

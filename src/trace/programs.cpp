#include "gpuprobe/trace/programs.hpp"

#include "gpuprobe/util/reader.hpp"

namespace gpuprobe::trace {

const binary::ElfFile* ObjectFile::elf() {
  if (!std::exchange(opened_, true)) {
    elf_ = binary::ElfFile::open(path_);
  }
  return elf_ ? &*elf_ : nullptr;
}

const std::optional<FrameRule>& ObjectFile::rule_at(std::uint64_t address) {
  const auto [known, fresh] = rules_.try_emplace(address);
  return fresh && elf() != nullptr ? known->second = frame_rule_at(*elf(), address) : known->second;
}

const std::optional<std::string>& ObjectFile::function_at(std::uint64_t address) {
  const auto [known, fresh] = functions_.try_emplace(address);
  return fresh && elf() != nullptr ? known->second = elf()->function_at(address) : known->second;
}

std::optional<Place> Program::locate(std::uint64_t address) const {
  const auto after = objects.upper_bound(address);
  if (after == objects.begin()) {
    return std::nullopt;
  }
  const auto& [base, object] = *std::prev(after);
  return object->elf() != nullptr && object->elf()->offset_of(address - base)
             ? std::optional(Place{object, address - base})
             : std::nullopt;
}

Frames Program::unwind(tracer::Registers registers, std::string_view stack) const {
  constexpr std::size_t most_frames = 96;
  // AArch64 keeps a signature in the top bits of a return address.
  constexpr std::uint64_t address_bits = (std::uint64_t{1} << 48U) - 1;
  const std::uint64_t stack_start = registers.sp;
  Frames frames;
  for (auto place = locate(registers.pc); place && frames.size() < most_frames;
       place = locate(registers.pc)) {
    frames.push_back(*place);
    const auto& rule = place->object->rule_at(place->address);
    if (!rule) {
      break;
    }
    const std::uint64_t frame =
        (rule->from_fp ? registers.fp : registers.sp) + static_cast<std::uint64_t>(rule->offset);
    const auto saved = [&](std::optional<std::int64_t> at, std::uint64_t unsaved) {
      const std::uint64_t offset = frame + static_cast<std::uint64_t>(at.value_or(0)) - stack_start;
      return !at ? unsaved
                 : (offset < stack.size() && stack.size() - offset >= sizeof frame
                        ? value_at<std::uint64_t>(stack, offset)
                        : 0);
    };
    // One byte back from a return address lies within the call, even where that is a function's last
    // instruction.
    registers = {(saved(rule->return_at, registers.lr) & address_bits) - 1, frame,
                 saved(rule->fp_at, registers.fp), 0};
  }
  return frames;
}

Program* Programs::current(int pid) const {
  const auto found = current_.find(pid);
  return found != current_.end() ? found->second : nullptr;
}

Program* Programs::feed(const TraceEvent& event) {
  Program* program = current(event.pid);
  if (event.note == tracer::Note::process) {
    if (program != nullptr && !program->end) {
      program->end = event.start;
    }
    Program fresh{.pid = event.pid, .path = std::string(event.text), .start = event.start};
    if (const Program* parent = current(static_cast<int>(event.values[tracer::forked_from]))) {
      fresh.forked_from = parent->pid;
      fresh.forked_after_init = parent->initialised || parent->forked_after_init;
      fresh.objects = parent->objects;
    }
    return current_[event.pid] = &programs_.emplace_back(std::move(fresh));
  }
  if (program == nullptr) {
    return nullptr;
  }
  if (event.note == tracer::Note::object) {
    const std::string path = event.text.empty() ? tracer_path_ : tidy_path(std::string(event.text));
    program->objects[event.values[0]] = &files_.try_emplace(path, path).first->second;
  } else if (event.note == tracer::Note::exit) {
    program->end = event.start;
  } else if (event.is(tracer::Role::init)) {
    program->initialised = true;
  }
  return program;
}

}  // namespace gpuprobe::trace

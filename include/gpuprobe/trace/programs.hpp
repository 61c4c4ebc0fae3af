#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "gpuprobe/trace/call_frames.hpp"
#include "gpuprobe/trace/shared_log.hpp"

namespace gpuprobe::trace {

/// An executable or shared object on disk, with what has been looked up in it.
class ObjectFile {
 public:
  explicit ObjectFile(std::string path) : path_(std::move(path)), name_(base_name(path_)) {}

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  /// Null if it has gone or is no ELF file.
  const binary::ElfFile* elf();
  const std::optional<FrameRule>& rule_at(std::uint64_t address);
  const std::optional<std::string>& function_at(std::uint64_t address);

 private:
  std::string path_;
  std::string name_;
  bool opened_ = false;
  std::optional<binary::ElfFile> elf_;
  std::unordered_map<std::uint64_t, std::optional<FrameRule>> rules_;
  std::unordered_map<std::uint64_t, std::optional<std::string>> functions_;
};

/// An address within an object.
struct Place {
  ObjectFile* object = nullptr;
  std::uint64_t address = 0;
};
/// Innermost first.
using Frames = std::vector<Place>;

/// One process, from its fork or exec to its exit or next exec.
struct Program {
  int pid = 0;
  std::string path;
  Millis start{};
  std::optional<Millis> end;
  std::optional<int> forked_from;
  bool initialised = false;
  bool forked_after_init = false;
  /// By load address. An object that is loaded later takes the place of one that was closed.
  std::map<std::uint64_t, ObjectFile*> objects;

  [[nodiscard]] std::optional<Place> locate(std::uint64_t address) const;
  [[nodiscard]] Frames unwind(tracer::Registers registers, std::string_view stack) const;
};

/// The command's processes, as far as the events that were fed in tell.
class Programs {
 public:
  explicit Programs(std::string tracer_path) : tracer_path_(std::move(tracer_path)) {}

  /// Returns the program that the event belongs to, or null.
  Program* feed(const TraceEvent& event);
  [[nodiscard]] Program* current(int pid) const;
  [[nodiscard]] const std::deque<Program>& all() const { return programs_; }
  [[nodiscard]] bool is_tracer(const ObjectFile& object) const { return object.path() == tracer_path_; }

 private:
  std::string tracer_path_;
  std::map<std::string, ObjectFile> files_;
  std::deque<Program> programs_;
  std::map<int, Program*> current_;
};

}  // namespace gpuprobe::trace

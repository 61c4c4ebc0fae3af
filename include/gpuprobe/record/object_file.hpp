#pragma once

#include <elfutils/libdw.h>

#include <map>
#include <memory>
#include <unordered_map>

#include "gpuprobe/util/file.hpp"

namespace gpuprobe::record {

/// How to get from a frame to its caller's. Compilers for x86-64 and AArch64 need only these three registers.
struct FrameRule {
  /// The frame's address is this far from the stack pointer, or from the frame pointer.
  std::int64_t offset = 0;
  bool from_frame_pointer = false;
  /// Where these were saved, from the frame's address. Otherwise the register still holds the value.
  std::optional<std::int64_t> frame_pointer_at;
  std::optional<std::int64_t> return_address_at;
};

/// An executable or shared object on disk, opened when it is first asked about. Addresses are those before
/// relocation. A file that has gone, or is no 64-bit ELF file, answers nothing.
class ObjectFile {
 public:
  /// `path` is what the process calls it, and `local_path` is where gpuprobe reaches it.
  ObjectFile(std::string path, std::string local_path)
      : path_(std::move(path)), local_path_(std::move(local_path)) {}

  [[nodiscard]] const std::string& path() const { return path_; }
  std::optional<std::uint64_t> offset_of(std::uint64_t address);
  /// How far the loader moved it, given where its first page is mapped.
  std::uint64_t bias_at(std::uint64_t first_page);
  /// From libdw's reading of .eh_frame; nothing where the rule needs further registers.
  const std::optional<FrameRule>& rule_at(std::uint64_t address);
  /// Without parameters and template arguments; empty if no symbol covers the address.
  std::string function_at(std::uint64_t address);
  /// The address of a symbol that the file exports.
  std::optional<std::uint64_t> exported(const std::string& name);

 private:
  struct FunctionSymbol {
    std::uint64_t address;
    std::uint32_t size;
    std::uint32_t name;
  };

  struct SymbolTable {
    Elf64_Shdr symbols;
    Elf64_Shdr names;
  };

  Elf* elf();
  std::optional<SymbolTable> symbol_table(Elf64_Word type);
  template <class Visit>
  void for_each_symbol(const SymbolTable& table, Visit visit);
  void index_functions();

  std::string path_;
  std::string local_path_;
  bool opened_ = false;
  Fd file_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
  std::optional<std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)>> frame_table_;
  std::vector<Elf64_Phdr> segments_;
  std::unordered_map<std::uint64_t, std::optional<FrameRule>> rules_;
  std::optional<std::vector<FunctionSymbol>> functions_;
  std::uint64_t function_names_ = 0;
  std::map<std::string, std::optional<std::uint64_t>> exports_;
};

/// All processes share one ObjectFile for each path.
class ObjectFiles {
 public:
  /// `root` is the process's root directory where that is not gpuprobe's.
  ObjectFile& at(const std::string& path, const std::string& root = "") {
    return files_.try_emplace(root + path, path, root + path).first->second;
  }

 private:
  std::map<std::string, ObjectFile> files_;
};

/// "at::native::add" for the symbol of `void at::native::add<float>(int)`.
std::string plain_function_name(const std::string& symbol);

}  // namespace gpuprobe::record

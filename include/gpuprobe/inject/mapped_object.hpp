#pragma once

#include <link.h>

#include "gpuprobe/inject/system.hpp"

namespace gpuprobe::inject {

/// A program or library that the loader has mapped, and need not have relocated yet.
class MappedObject {
 public:
  explicit MappedObject(const link_map& map) : map_(map) {}

  /// The value of an entry of the dynamic section, or 0.
  [[nodiscard]] Word value(Elf64_Sxword tag) const;
  /// The table that such an entry points to, or null.
  template <class Entry>
  [[nodiscard]] const Entry* table(Elf64_Sxword tag) const {
    // The loader has added the base to these, unless the section is read-only.
    const Word address = value(tag);
    return from_word<const Entry>(address != 0 && address < map_.l_addr ? address + map_.l_addr : address);
  }

  /// Whether it links a library whose name starts with `prefix`.
  [[nodiscard]] bool needs(const char* prefix) const;

  /// The symbol of this name that the object defines, or null.
  [[nodiscard]] const Elf64_Sym* definition(const char* name) const;
  /// Leaves `function` alone if there is none of this name.
  template <class Function>
  void find(Function*& function, const char* name) const {
    if (const Elf64_Sym* symbol = definition(name)) {
      function = from_word<Function>(map_.l_addr + symbol->st_value);
    }
  }

 private:
  [[nodiscard]] std::uint32_t symbol_count() const;

  const link_map& map_;
};

}  // namespace gpuprobe::inject

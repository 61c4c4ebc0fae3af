#include "gpuprobe/inject/mapped_object.hpp"

namespace gpuprobe::inject {

Word MappedObject::value(Elf64_Sxword tag) const {
  for (const Elf64_Dyn* entry = map_.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) {
      return entry->d_un.d_val;
    }
  }
  return 0;
}

bool MappedObject::needs(const char* prefix) const {
  for (const Elf64_Dyn* entry = map_.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_NEEDED &&
        after_prefix(table<char>(DT_STRTAB) + entry->d_un.d_val, prefix) != nullptr) {
      return true;
    }
  }
  return false;
}

std::uint32_t MappedObject::symbol_count() const {
  if (const auto* classic = table<std::uint32_t>(DT_HASH)) {
    return classic[1];
  }
  const auto* hash = table<std::uint32_t>(DT_GNU_HASH);
  if (hash == nullptr) {
    return 0;
  }
  // This table has no count; it ends with the chain of its highest bucket.
  const std::uint32_t* buckets = hash + 4 + std::size_t{2} * hash[2];
  std::uint32_t last = 0;
  for (std::uint32_t at = 0; at < hash[0]; ++at) {
    last = buckets[at] > last ? buckets[at] : last;
  }
  while (last >= hash[1] && (buckets[hash[0] + last - hash[1]] & 1U) == 0) {
    ++last;
  }
  return last + 1;
}

const Elf64_Sym* MappedObject::definition(const char* name) const {
  const auto* symbols = table<Elf64_Sym>(DT_SYMTAB);
  const char* names = table<char>(DT_STRTAB);
  for (std::uint32_t at = symbols != nullptr && names != nullptr ? symbol_count() : 0; at-- > 0;) {
    if (symbols[at].st_shndx != SHN_UNDEF && equals(names + symbols[at].st_name, name)) {
      return &symbols[at];
    }
  }
  return nullptr;
}

}  // namespace gpuprobe::inject

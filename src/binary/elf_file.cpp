#include "gpuprobe/binary/elf_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "gpuprobe/binary/elf.hpp"

namespace gpuprobe::binary {
namespace {

constexpr std::size_t longest_elf_string = 64 * KiB;

std::string up_to_nul(std::string_view text) { return std::string(string_at(text, 0)); }

}  // namespace

/// As much of a table as the file holds.
template <class T>
std::vector<T> ElfFile::table(std::uint64_t offset, std::uint64_t count) const {
  std::vector<T> items(offset < size_ ? std::min({count, (size_ - offset) / sizeof(T), 256 * MiB / sizeof(T)})
                                      : 0);
  if (!items.empty()) {
    read_at(file_.get(), offset, items.size() * sizeof(T))
        .copy(reinterpret_cast<char*>(items.data()), items.size() * sizeof(T));
  }
  return items;
}

std::optional<ElfFile> ElfFile::open(const fs::path& path) {
  ElfFile elf;
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return std::nullopt;
  }
  elf.file_ = Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  elf.size_ = static_cast<std::uint64_t>(status.st_size);
  const std::string head = elf.file_ ? read_at(elf.file_.get(), 0, sizeof(Elf64_Ehdr)) : "";
  if (head.size() < sizeof(Elf64_Ehdr) || !is_host_elf(head)) {
    return std::nullopt;
  }
  elf.header_ = value_at<Elf64_Ehdr>(head, 0);
  elf.segments_ = elf.table<Elf64_Phdr>(elf.header_.e_phoff, elf.header_.e_phnum);
  return elf;
}

const Elf64_Phdr* ElfFile::segment(std::uint32_t type) const {
  for (const Elf64_Phdr& one : segments_) {
    if (one.p_type == type) {
      return &one;
    }
  }
  return nullptr;
}

std::optional<std::string> ElfFile::interpreter() const {
  const Elf64_Phdr* name = segment(PT_INTERP);
  return name != nullptr ? std::optional(up_to_nul(read(name->p_vaddr, 4 * KiB))) : std::nullopt;
}

std::optional<std::uint64_t> ElfFile::offset_of(std::uint64_t address) const {
  for (const Elf64_Phdr& one : segments_) {
    const std::uint64_t within = address - one.p_vaddr;
    if (one.p_type == PT_LOAD && within < one.p_filesz && one.p_offset + within < size_) {
      return one.p_offset + within;
    }
  }
  return std::nullopt;
}

std::string ElfFile::read(std::uint64_t address, std::size_t size) const {
  const auto offset = offset_of(address);
  return offset ? read_at(file_.get(), *offset, std::min<std::uint64_t>(size, size_ - *offset)) : "";
}

DynamicInfo ElfFile::dynamic() const {
  constexpr std::uint64_t most_entries = 4096;
  const Elf64_Phdr* section = segment(PT_DYNAMIC);
  auto entries =
      section != nullptr
          ? table<Elf64_Dyn>(section->p_offset, std::min(section->p_filesz / sizeof(Elf64_Dyn), most_entries))
          : std::vector<Elf64_Dyn>();
  entries.erase(std::find_if(entries.begin(), entries.end(),
                             [](const Elf64_Dyn& entry) { return entry.d_tag == DT_NULL; }),
                entries.end());
  std::uint64_t strings = 0;
  for (const Elf64_Dyn& entry : entries) {
    if (entry.d_tag == DT_STRTAB) {
      strings = entry.d_un.d_ptr;
    }
  }
  DynamicInfo info;
  for (const Elf64_Dyn& entry : entries) {
    const auto text = [&] { return up_to_nul(read(strings + entry.d_un.d_val, longest_elf_string)); };
    if (entry.d_tag == DT_NEEDED) {
      info.needed.push_back(text());
    } else if (entry.d_tag == DT_SONAME) {
      info.soname = text();
    } else if (entry.d_tag == DT_RPATH) {
      info.rpath = text();
    } else if (entry.d_tag == DT_RUNPATH) {
      info.runpath = text();
    } else if (entry.d_tag == DT_FLAGS_1) {
      info.no_default_paths = (entry.d_un.d_val & DF_1_NODEFLIB) != 0;
    }
  }
  return info;
}

std::optional<std::string> ElfFile::function_at(std::uint64_t address) const {
  const auto sections = table<Elf64_Shdr>(header_.e_shoff, header_.e_shnum);
  for (const Elf64_Shdr& section : sections) {
    if ((section.sh_type != SHT_DYNSYM && section.sh_type != SHT_SYMTAB) ||
        section.sh_link >= sections.size()) {
      continue;
    }
    const std::uint64_t names = sections[section.sh_link].sh_offset;
    for (const Elf64_Sym& symbol : table<Elf64_Sym>(section.sh_offset, section.sh_size / sizeof(Elf64_Sym))) {
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && address - symbol.st_value < symbol.st_size &&
          names < size_) {
        return up_to_nul(read_at(file_.get(), names + symbol.st_name, 256));
      }
    }
  }
  return std::nullopt;
}

}  // namespace gpuprobe::binary

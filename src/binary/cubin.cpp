#include "gpuprobe/binary/cubin.hpp"

#include <elf.h>

#include "gpuprobe/util/reader.hpp"

namespace gpuprobe::binary {
namespace {

constexpr std::uint16_t machine_cuda = 190;

/// `.nv.compat` is a list of {format, attribute, 16-bit value or length} records.
bool marks_specific_arch(std::string_view compat) {
  constexpr char sized_format = 4;
  constexpr char specific_arch_attribute = 9;
  for (std::size_t at = 0; at + 4 <= compat.size(); at += 4) {
    const auto value = value_at<std::uint16_t>(compat, at + 2);
    if (compat[at] == sized_format) {
      at += value;
    } else if (compat[at + 1] == specific_arch_attribute) {
      return value != 0;
    }
  }
  return false;
}

std::optional<cuda::Version> release_in_note(std::string_view note) {
  constexpr std::string_view label = "release ";
  const auto at = note.find(label);
  note = at == std::string_view::npos ? "" : note.substr(at + label.size());
  return cuda::Version::parse(note.substr(0, note.find_first_not_of("0123456789.")));
}

}  // namespace

bool is_cubin(std::string_view head) {
  return head.size() >= sizeof(Elf64_Ehdr) && head.starts_with(ELFMAG) && head[EI_CLASS] == ELFCLASS64 &&
         value_at<Elf64_Ehdr>(head, 0).e_machine == machine_cuda;
}

CubinFacts inspect_cubin_header(std::string_view head) {
  const auto header = value_at<Elf64_Ehdr>(head, 0);
  // Version 8 of the ABI moved the architecture and its suffix, and stopped keeping the release in e_version.
  const bool old_abi = header.e_ident[EI_ABIVERSION] < 8;
  const bool specific = (header.e_flags & (old_abi ? 0x800U : 0x8U)) != 0;
  CubinFacts facts{
      .arch = {static_cast<int>((header.e_flags >> (old_abi ? 0U : 8U)) & 0xFFU), specific ? 'a' : '\0'},
      .relocatable = header.e_type == ET_REL};
  if (facts.arch.number < 10) {
    throw Error("corrupt: a cubin names no architecture");
  }
  if (header.e_version >= 40 && header.e_version < 1000) {
    facts.toolkit =
        cuda::Version{static_cast<int>(header.e_version / 10), static_cast<int>(header.e_version % 10)};
  }
  return facts;
}

CubinFacts inspect_cubin(std::string_view cubin) {
  CubinFacts facts = inspect_cubin_header(cubin);
  const auto header = value_at<Elf64_Ehdr>(cubin, 0);
  if (header.e_shnum == 0 || header.e_shstrndx == SHN_XINDEX) {
    return facts;  // more sections than the header can count, so certainly no stub
  }
  const auto section = [&](std::size_t index) {
    return value_at<Elf64_Shdr>(bytes_at(cubin, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)),
                                index * sizeof(Elf64_Shdr));
  };
  const auto contents = [&](const Elf64_Shdr& of) { return bytes_at(cubin, of.sh_offset, of.sh_size); };
  const std::string_view names = contents(section(header.e_shstrndx));
  facts.has_code = false;
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr current = section(index);
    const std::string_view name =
        string_at(names.substr(0, current.sh_name + std::size_t{32}), current.sh_name);
    if (name.starts_with(".text.")) {
      facts.has_code = true;
    } else if (name == ".note.nv.tkinfo" && !facts.toolkit) {
      facts.toolkit = release_in_note(contents(current).substr(0, 1024));
    } else if (name == ".nv.compat" && marks_specific_arch(contents(current).substr(0, 1024))) {
      facts.arch.suffix = 'a';
    }
  }
  return facts;
}

}  // namespace gpuprobe::binary

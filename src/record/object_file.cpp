#include "gpuprobe/record/object_file.hpp"

#include <cxxabi.h>
#include <dwarf.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "gpuprobe/util/reader.hpp"

namespace gpuprobe::record {
namespace {

// DWARF's numbers for the registers.
#if defined(__x86_64__)
constexpr int stack_pointer_column = 7;
constexpr int frame_pointer_column = 6;
#else
constexpr int stack_pointer_column = 31;
constexpr int frame_pointer_column = 29;
#endif

/// Where a register is saved, if that is at a fixed distance from the frame's address.
std::optional<std::int64_t> saved_at(Dwarf_Frame* frame, int column) {
  std::array<Dwarf_Op, 3> room{};
  Dwarf_Op* steps = nullptr;
  std::size_t count = 0;
  if (dwarf_frame_register(frame, column, room.data(), &steps, &count) != 0) {
    return std::nullopt;
  }
  if (count == 2 && steps[0].atom == DW_OP_call_frame_cfa && steps[1].atom == DW_OP_plus_uconst) {
    return static_cast<std::int64_t>(steps[1].number);
  }
  return std::nullopt;
}

std::optional<FrameRule> simple_rule(Dwarf_CFI* table, std::uint64_t address) {
  Dwarf_Frame* found = nullptr;
  if (table == nullptr || dwarf_cfi_addrframe(table, address, &found) != 0) {
    return std::nullopt;
  }
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> frame(found, std::free);
  Dwarf_Op* steps = nullptr;
  std::size_t count = 0;
  if (dwarf_frame_cfa(found, &steps, &count) != 0 || count != 1 || steps->atom != DW_OP_bregx) {
    return std::nullopt;
  }
  if (steps->number != stack_pointer_column && steps->number != frame_pointer_column) {
    return std::nullopt;
  }
  const int return_column = dwarf_frame_info(found, nullptr, nullptr, nullptr);
  return FrameRule{.offset = static_cast<std::int64_t>(steps->number2),
                   .from_frame_pointer = steps->number == frame_pointer_column,
                   .frame_pointer_at = saved_at(found, frame_pointer_column),
                   .return_address_at = saved_at(found, return_column)};
}

}  // namespace

std::string plain_function_name(const std::string& symbol) {
  std::string mangled = symbol.substr(0, symbol.find_first_of(".@"));
  const std::unique_ptr<char, void (*)(void*)> demangled(
      mangled.starts_with("_Z") ? abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr) : nullptr,
      std::free);
  if (!demangled) {
    return mangled;
  }
  std::string name;
  int depth = 0;
  for (const char letter : replace_all(demangled.get(), "(anonymous namespace)::", "")) {
    if (letter == '(' && depth == 0) {
      break;
    }
    if (letter == '<') {
      ++depth;
    } else if (letter == '>') {
      depth = std::max(depth - 1, 0);
    } else if (depth == 0) {
      name += letter;
    }
  }
  // A template's name comes after its return type.
  return contains(name, "operator") ? name : name.substr(name.rfind(' ') + 1);
}

Elf* ObjectFile::elf() {
  if (std::exchange(opened_, true)) {
    return elf_.get();
  }
  std::error_code ignored;
  if (!fs::is_regular_file(local_path_, ignored)) {
    return nullptr;
  }
  elf_version(EV_CURRENT);
  file_ = Fd(::open(local_path_.c_str(), O_RDONLY | O_CLOEXEC));
  elf_.reset(elf_begin(file_.get(), ELF_C_READ_MMAP, nullptr));
  std::size_t count = 0;
  const Elf64_Phdr* headers = elf64_getphdr(elf_.get());
  if (headers == nullptr || elf_getphdrnum(elf_.get(), &count) != 0) {
    elf_.reset();
    file_ = Fd();
    return nullptr;
  }
  std::copy_if(headers, headers + count, std::back_inserter(segments_),
               [](const Elf64_Phdr& one) { return one.p_type == PT_LOAD; });
  return elf_.get();
}

std::optional<std::uint64_t> ObjectFile::offset_of(std::uint64_t address) {
  elf();
  for (const Elf64_Phdr& segment : segments_) {
    if (address - segment.p_vaddr < segment.p_filesz) {
      return segment.p_offset + address - segment.p_vaddr;
    }
  }
  return std::nullopt;
}

std::uint64_t ObjectFile::bias_at(std::uint64_t first_page) {
  elf();
  return segments_.empty() ? first_page
                           : first_page - (segments_.front().p_vaddr - segments_.front().p_offset);
}

const std::optional<FrameRule>& ObjectFile::rule_at(std::uint64_t address) {
  const auto [known, is_new] = rules_.try_emplace(address);
  if (is_new && elf() != nullptr) {
    if (!frame_table_) {
      frame_table_.emplace(dwarf_getcfi_elf(elf()), dwarf_cfi_end);
    }
    known->second = simple_rule(frame_table_->get(), address);
  }
  return known->second;
}

std::optional<ObjectFile::SymbolTable> ObjectFile::symbol_table(Elf64_Word type) {
  for (Elf_Scn* section = elf_nextscn(elf(), nullptr); section != nullptr;
       section = elf_nextscn(elf(), section)) {
    const Elf64_Shdr* symbols = elf64_getshdr(section);
    if (symbols == nullptr || symbols->sh_type != type) {
      continue;
    }
    if (const Elf64_Shdr* names = elf64_getshdr(elf_getscn(elf(), symbols->sh_link))) {
      return SymbolTable{*symbols, *names};
    }
  }
  return std::nullopt;
}

/// Reads in blocks, since the mapped tables of large libraries would stay in gpuprobe's memory.
template <class Visit>
void ObjectFile::for_each_symbol(const SymbolTable& table, Visit visit) {
  std::vector<Elf64_Sym> block(4096);
  for (std::uint64_t done = 0; done < table.symbols.sh_size;) {
    const std::size_t wanted =
        std::min<std::uint64_t>(table.symbols.sh_size - done, block.size() * sizeof(Elf64_Sym));
    const ssize_t count =
        ::pread(file_.get(), block.data(), wanted, static_cast<off_t>(table.symbols.sh_offset + done));
    if (count <= 0) {
      return;
    }
    std::for_each_n(block.begin(), static_cast<std::size_t>(count) / sizeof(Elf64_Sym), visit);
    done += static_cast<std::uint64_t>(count);
  }
}

void ObjectFile::index_functions() {
  functions_.emplace();
  auto table = symbol_table(SHT_SYMTAB);
  if (!table) {
    table = symbol_table(SHT_DYNSYM);
  }
  if (!table) {
    return;
  }
  function_names_ = table->names.sh_offset;
  for_each_symbol(*table, [&](const Elf64_Sym& symbol) {
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size != 0) {
      functions_->push_back({symbol.st_value, static_cast<std::uint32_t>(symbol.st_size), symbol.st_name});
    }
  });
  functions_->shrink_to_fit();
  std::sort(functions_->begin(), functions_->end(),
            [](const FunctionSymbol& a, const FunctionSymbol& b) { return a.address < b.address; });
}

std::string ObjectFile::function_at(std::uint64_t address) {
  if (!functions_) {
    index_functions();
  }
  const auto after = std::partition_point(functions_->begin(), functions_->end(),
                                          [&](const FunctionSymbol& one) { return one.address <= address; });
  if (after == functions_->begin() || address - std::prev(after)->address >= std::prev(after)->size) {
    return "";
  }
  std::array<char, 2 * KiB> name{};
  if (::pread(file_.get(), name.data(), name.size() - 1,
              static_cast<off_t>(function_names_ + std::prev(after)->name)) <= 0) {
    return "";
  }
  constexpr std::size_t longest_name = 160;
  return plain_function_name(name.data()).substr(0, longest_name);
}

std::optional<std::uint64_t> ObjectFile::exported(const std::string& name) {
  const auto [known, is_new] = exports_.try_emplace(name);
  const auto table = is_new ? symbol_table(SHT_DYNSYM) : std::nullopt;
  if (table) {
    std::optional<std::uint64_t>& address = known->second;
    const std::size_t names = table->symbols.sh_link;
    for_each_symbol(*table, [&](const Elf64_Sym& symbol) {
      const char* text = elf_strptr(elf(), names, symbol.st_name);
      if (symbol.st_shndx != SHN_UNDEF && text != nullptr && name == text) {
        address = symbol.st_value;
      }
    });
  }
  return known->second;
}

}  // namespace gpuprobe::record

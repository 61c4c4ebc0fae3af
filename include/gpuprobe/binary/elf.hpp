#pragma once

#include <cstdint>
#include <string_view>

#include "gpuprobe/binary/device_code.hpp"

namespace gpuprobe::binary {

/// A 64-bit little-endian executable, shared library or object for a host processor, or the start of one.
bool is_host_elf(std::string_view head);

/// "x86_64" for EM_X86_64.
std::string machine_name(int machine);

/// Where the section table ends, by the ELF header: a whole file is at least this long.
std::uint64_t elf_table_end(std::string_view head);

/// Finds the device code in a host ELF file and gives each module its role, in one forward pass.
DeviceCode read_host_elf(Reader& reader);

}  // namespace gpuprobe::binary

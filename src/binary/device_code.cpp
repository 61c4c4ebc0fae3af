#include "gpuprobe/binary/device_code.hpp"

#include <ar.h>

#include <algorithm>

#include "gpuprobe/binary/cubin.hpp"
#include "gpuprobe/binary/elf.hpp"
#include "gpuprobe/binary/fatbin.hpp"
#include "gpuprobe/binary/ptx.hpp"
#include "gpuprobe/cuda/releases.hpp"
#include "gpuprobe/util/text.hpp"
#include "gpuprobe/util/units.hpp"

namespace gpuprobe::binary {
namespace {

constexpr std::string_view ar_magic = "!<arch>\n";

/// Debian packages use the same format as static libraries.
bool is_static_archive(std::string_view head) {
  return head.starts_with(ar_magic) && !head.substr(ar_magic.size()).starts_with("debian-binary");
}

DeviceCode read_static_archive(Reader& reader) {
  DeviceCode archive{.format = cuda::FileFormat::static_archive};
  std::size_t images = 0;
  reader.pass(ar_magic.size(), "the archive header");
  while (!reader.peek(1).empty()) {
    const std::string_view header = reader.take(sizeof(ar_hdr), "a member header");
    const std::string_view size_field = header.substr(offsetof(ar_hdr, ar_size), sizeof(ar_hdr::ar_size));
    const auto size = parse_integer<std::uint64_t>(trim(size_field));
    if (!size || !header.ends_with("`\n")) {
      throw Error("corrupt: bad member header before byte {}", reader.position());
    }
    const std::uint64_t start = reader.position();
    Slice member(reader, *size);
    Reader contents(member);
    if (is_host_elf(contents.peek(sniff_bytes))) {
      DeviceCode object = read_host_elf(contents);
      archive.machine = object.machine;
      for (Module& module : object.modules) {
        images += module.images.size();
        check_image_count(images);
        module.extent.offset += start;
        archive.modules.push_back(std::move(module));
      }
    }
    reader.pass(member.left(), "a member");
    reader.skip(*size % 2);
  }
  return archive;
}

DeviceCode read_bare_fatbin(Reader& reader) {
  ContainerSearch search(reader);
  search.advance_to(UINT64_MAX);
  search.check_filled({0, reader.position()});
  return {.format = cuda::FileFormat::fatbin, .modules = search.take_modules()};
}

DeviceCode read_bare_cubin(Reader& reader) {
  constexpr std::size_t largest_inspected = 16 * MiB;
  std::size_t wanted = 64 * KiB;
  while (wanted < largest_inspected && reader.peek(wanted).size() == wanted) {
    wanted *= 4;
  }
  const std::string_view start = reader.peek(wanted);
  const std::uint64_t needed = elf_table_end(start);
  const bool whole = start.size() >= needed;
  const CubinFacts facts = whole ? inspect_cubin(start) : inspect_cubin_header(start);
  reader.pass(needed, "the section table");
  reader.skip(UINT64_MAX);
  const Image image{.kind = Image::Kind::cubin, .arch = facts.arch, .bytes = reader.position()};
  return {.format = cuda::FileFormat::cubin,
          .modules = {{.extent = {0, image.bytes},
                       .stub = !facts.has_code,
                       .toolkit = facts.toolkit,
                       .images = {image}}}};
}

DeviceCode read_bare_ptx(Reader& reader, const PtxHeader& header) {
  // PTX has no length field, so a cut shows only as a function body that never closes.
  PtxBraces braces;
  for (std::string_view text; !(text = reader.peek(64 * KiB)).empty(); reader.skip(text.size())) {
    braces.feed(text);
  }
  if (braces.open()) {
    throw Error("truncated: it ends at byte {}, inside a function", reader.position());
  }
  const Image image{
      .kind = Image::Kind::ptx, .arch = header.target, .isa = header.isa, .bytes = reader.position()};
  return {.format = cuda::FileFormat::ptx,
          .modules = {
              {.extent = {0, image.bytes}, .toolkit = cuda::release_of_isa(header.isa), .images = {image}}}};
}

}  // namespace

bool is_binary(std::string_view head) {
  return is_host_elf(head) || is_cubin(head) || head.starts_with(container_magic) ||
         is_static_archive(head) || read_ptx_header(head).has_value();
}

DeviceCode read_device_code(Reader& reader) {
  const std::string_view head = reader.peek(sniff_bytes);
  if (is_cubin(head)) {
    return read_bare_cubin(reader);
  }
  if (head.starts_with(container_magic)) {
    return read_bare_fatbin(reader);
  }
  if (is_static_archive(head)) {
    return read_static_archive(reader);
  }
  if (const auto header = read_ptx_header(head)) {
    return read_bare_ptx(reader, *header);
  }
  return read_host_elf(reader);
}

}  // namespace gpuprobe::binary

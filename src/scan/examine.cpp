#include "gpuprobe/scan/examine.hpp"

#include "gpuprobe/binary/elf.hpp"
#include "gpuprobe/binary/selection.hpp"
#include "gpuprobe/scan/kept_files.hpp"
#include "gpuprobe/scan/package.hpp"
#include "gpuprobe/scan/sources.hpp"
#include "gpuprobe/util/gzip.hpp"
#include "gpuprobe/util/input.hpp"
#include "gpuprobe/util/sha256.hpp"

namespace gpuprobe::scan {
namespace {

constexpr std::size_t largest_document = 4 * MiB;

void recognise(Reader& reader, const Examination& examination, Contents& contents);

void recognise_inflated(Source& inflated, Examination examination,
                        Contents& contents) {  // NOLINT(misc-no-recursion)
  WatchedSource counted_source(
      inflated, [&](std::string_view data) { examination.allowance.count_output(data.size()); });
  ReadAhead ahead(counted_source);
  Reader reader(ahead);
  contents.compressed = true;
  ++examination.depth;
  examination.range.reset();
  examination.path_in_layer = {};
  recognise(reader, examination, contents);
  // The checksum is at the end of the stream, so read on to it, unless the data is of no interest.
  if (contents.kind != Contents::Kind::other && !(contents.listing && contents.listing->error)) {
    reader.skip(UINT64_MAX);
  }
}

/// A file that is neither a binary nor packed matters only to an image.
void recognise_plain(Reader& reader, const Examination& examination, Contents& contents) {
  if (!examination.image_part) {
    const std::string_view path = examination.path_in_layer;
    if (is_kept_as_text(path)) {
      const std::size_t head = reader.peek(binary::sniff_bytes).size();
      contents.document = kept_text(path, reader.peek(head < binary::sniff_bytes ? head : largest_kept_text));
      examination.allowance.count_kept(contents.document.size());
    }
    return;
  }
  const std::string_view head = reader.peek(binary::sniff_bytes);
  if (head.find_first_not_of('\0') == std::string_view::npos) {
    contents.kind = Contents::Kind::zeros;
    return;
  }
  contents.document = reader.peek(head.size() < binary::sniff_bytes ? head.size() : largest_document);
  examination.allowance.count_kept(contents.document.size());
}

void recognise_binary(Reader& reader, Contents& contents) {
  contents.kind = Contents::Kind::binary;
  binary::DeviceCode code = binary::read_device_code(reader);
  if (binary::has_device_code(code)) {
    contents.result.files.push_back({.code = std::move(code)});
  }
}

std::uint64_t bytes_of(const binary::Linkage& linkage) {
  std::uint64_t bytes = sizeof linkage;
  const auto add = [&](const Strings& names) {
    for (const auto& name : names) {
      bytes += sizeof(std::string) + name.size();
    }
  };
  const binary::DynamicInfo& dynamic = linkage.dynamic;
  add({dynamic.soname.value_or(""), dynamic.rpath.value_or(""), dynamic.runpath.value_or("")});
  add(dynamic.needed);
  add(linkage.exports.value_or(Strings()));
  for (const auto& library : linkage.imports) {
    add(library.second);
  }
  return bytes;
}

/// An ELF file in a layer cannot be opened again, so what the loader would read is noted in the same pass.
void recognise_layer_binary(Reader& reader, const Examination& examination, Contents& contents) {
  binary::ElfExcerpt excerpt(reader.peek(binary::sniff_bytes));
  const bool compiler = cuda::compiler_named(base_name(examination.path_in_layer)).has_value();
  BannerSearch banner;
  WatchedSource watched(reader, [&](std::string_view data) {
    excerpt.feed(data);
    if (compiler) {
      banner.feed(data);
    }
  });
  Reader watched_reader(watched);
  recognise_binary(watched_reader, contents);
  contents.compiler_release = banner.release();
  if (auto linkage = excerpt.linkage()) {
    examination.allowance.count_kept(bytes_of(*linkage));
    contents.linkage = std::make_shared<const binary::Linkage>(std::move(*linkage));
  }
}

void recognise(Reader& reader, const Examination& examination,
               Contents& contents) {  // NOLINT(misc-no-recursion)
  const std::string_view head = reader.peek(binary::sniff_bytes);
  const auto packing = packing_of(head);
  if (packing != Packing::tar && !examination.path_in_layer.empty() && binary::is_host_elf(head)) {
    recognise_layer_binary(reader, examination, contents);
  } else if (packing != Packing::tar && binary::is_binary(head)) {
    recognise_binary(reader, contents);
  } else if (!packing && !is_gzip(head)) {
    recognise_plain(reader, examination, contents);
  } else if (!examination.options.open_packages) {
    contents.kind = Contents::Kind::archive;
  } else if (examination.depth >= deepest_nesting) {
    throw Error("refused: packages are nested more than {} deep", deepest_nesting);
  } else if (!packing) {
    GzipSource inflated(reader);
    recognise_inflated(inflated, examination, contents);
  } else if (packing != Packing::compressed) {
    contents.kind = Contents::Kind::archive;
    contents.listing = std::make_shared<const Listing>(read_package(reader, *packing, examination));
  } else {
    Archive inflated(reader, Packing::compressed);
    if (inflated.next()) {
      recognise_inflated(inflated, examination, contents);
    }
  }
}

void recognise_with_digest(Source& source, Examination examination, Contents& contents) {
  Sha256 hash;
  {
    WatchedSource hashed(source, [&](std::string_view data) { hash.add(data); });
    ReadAhead ahead(hashed);
    Reader reader(ahead);
    examination.range.reset();
    recognise(reader, examination, contents);
    reader.skip(UINT64_MAX);
  }
  contents.digest = hash.finish();
}

template <class Work>
Contents never_throwing(Work work) {
  try {
    return work();
  } catch (const Error& error) {
    return {.result = {.unreadable = {{"", error.what()}}}};
  }
}

}  // namespace

Contents examine(Source& source, const Examination& examination) {  // NOLINT(misc-no-recursion)
  Contents contents;
  try {
    if (examination.image_part) {
      recognise_with_digest(source, examination, contents);
    } else {
      Reader reader(source);
      recognise(reader, examination, contents);
    }
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    contents.result.unreadable.push_back({"", error.what()});
  }
  if (contents.listing && !examination.image_part) {
    contents.result = scan_result_of(contents, examination.options);
    contents.listing.reset();
  }
  return contents;
}

Contents examine_stream(Source& stream, const ExamineOptions& options) {
  return never_throwing([&] {
    Allowance allowance;
    WatchedSource counted_source(stream, [&](std::string_view data) { allowance.count_input(data.size()); });
    return examine(counted_source, {options, allowance});
  });
}

Contents examine_path(const std::string& path, const ExamineOptions& options, bool image_part) {
  return never_throwing([&] {
    Input input(path);
    if (!input.range()) {
      Contents contents = examine_stream(input.source(), options);
      if (contents.kind != Contents::Kind::other && contents.result.unreadable.empty()) {
        // Take the padding after an archive, so that its writer does not see a broken pipe.
        input.source().skip(1 * MiB);
      }
      return contents;
    }
    Allowance allowance;
    allowance.count_input(input.range()->size);
    Contents contents = examine(input.source(), {options, allowance, 0, input.range(), image_part});
    if (contents.kind == Contents::Kind::binary && !contents.result.files.empty() && path != "-" &&
        !options.open_packages) {
      contents.result.files.front().local_path = path;
    }
    return contents;
  });
}

}  // namespace gpuprobe::scan

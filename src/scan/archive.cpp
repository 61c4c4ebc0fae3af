#include "gpuprobe/scan/archive.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <numeric>

#include "gpuprobe/util/text.hpp"
#include "gpuprobe/util/units.hpp"

namespace gpuprobe::scan {
namespace {

constexpr std::size_t tar_block = 512;

bool is_tar(std::string_view head) {
  constexpr std::size_t magic_at = 257;
  constexpr std::size_t checksum_at = 148;
  constexpr unsigned checksum_size = 8;
  if (head.size() > magic_at && head.substr(magic_at).starts_with("ustar")) {
    return true;
  }
  // The oldest format has no magic number, only a checksum, in which its own field counts as spaces.
  const auto sum = [](std::string_view bytes) {
    return std::accumulate(bytes.begin(), bytes.end(), 0U, [](unsigned total, char byte) {
      return total + static_cast<unsigned char>(byte);
    });
  };
  if (head.size() < tar_block) {
    return false;
  }
  const std::string_view field = head.substr(checksum_at, checksum_size);
  const auto recorded = parse_integer<unsigned>(trim(string_at(field, 0)), 8);
  return recorded == sum(head.substr(0, tar_block)) - sum(field) + checksum_size * ' ';
}

/// libarchive drops a name that it cannot convert to the locale's encoding, so headers are read under UTF-8.
class Utf8Names {
 public:
  Utf8Names() {
    static const locale_t utf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    previous_ = ::uselocale(utf8);
  }
  Utf8Names(const Utf8Names&) = delete;
  Utf8Names& operator=(const Utf8Names&) = delete;
  ~Utf8Names() { ::uselocale(previous_); }

 private:
  locale_t previous_;
};

ArchiveEntry describe_entry(archive_entry* raw, std::uint64_t position) {
  using Kind = ArchiveEntry::Kind;
  const char* name = archive_entry_pathname(raw);
  ArchiveEntry entry{
      .path = name != nullptr ? clean_path(name) : fmt::format("(unnamed entry at byte {})", position),
      .ownership = {archive_entry_perm(raw), static_cast<std::uint32_t>(archive_entry_uid(raw)),
                    static_cast<std::uint32_t>(archive_entry_gid(raw))},
      .size = static_cast<std::uint64_t>(std::max<la_int64_t>(archive_entry_size(raw), 0))};
  if (const char* target = archive_entry_hardlink(raw); target != nullptr && entry.size == 0) {
    entry.kind = Kind::hardlink;
    entry.link = clean_path(target);
  } else if (const char* destination = archive_entry_symlink(raw)) {
    entry.kind = Kind::symlink;
    entry.link = destination;
  } else if (const auto type = archive_entry_filetype(raw); type != AE_IFREG && type != 0) {
    entry.kind = type == AE_IFDIR ? Kind::directory : Kind::special;
  }
  constexpr std::size_t longest_name = 8 * KiB;
  if (entry.path.size() > longest_name || entry.link.size() > longest_name) {
    throw Error("refused: an entry's name is longer than {} bytes", longest_name);
  }
  return entry;
}

}  // namespace

std::optional<Packing> packing_of(std::string_view head) {
  using namespace std::string_view_literals;
  if (is_tar(head)) {
    return Packing::tar;
  }
  if (head.starts_with("PK\3\4") || head.starts_with("PK\5\6")) {
    return Packing::zip;
  }
  if (head.starts_with("!<arch>\ndebian-binary")) {
    return Packing::deb;
  }
  const bool bzip2 = head.size() > 10 && head.starts_with("BZh") && head.substr(4).starts_with("1AY&SY");
  const bool zstd = head.starts_with("\x28\xB5\x2F\xFD") || head.starts_with("\x50\x2A\x4D\x18");
  return bzip2 || zstd || head.starts_with("\xFD\x37zXZ\0"sv) ? std::optional(Packing::compressed)
                                                              : std::nullopt;
}

std::string clean_path(std::string_view path) {
  std::string clean;
  for (const auto& name : split(path, "/")) {
    if (name == "..") {
      clean.erase(contains(clean, "/") ? clean.rfind('/') : 0);
    } else if (name != ".") {
      clean.append(clean.empty() ? "" : "/").append(name);
    }
  }
  return clean;
}

struct Archive::Callbacks {
  template <class Work>
  static la_int64_t guarded(void* client, Work work) {
    Archive& self = *static_cast<Archive*>(client);
    try {
      const std::uint64_t count = work(self);
      self.position_ += count;
      return static_cast<la_int64_t>(count);
    } catch (...) {
      self.failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  static FileSource rest_of_range(const Archive& self, FileRange range) {
    const std::uint64_t done = std::min(self.position_, range.size);
    return FileSource({range.fd, range.offset + done, range.size - done});
  }

  static la_ssize_t read(archive* /*archive*/, void* client, const void** data) {
    return guarded(client, [&](Archive& self) {
      *data = self.block_.data();
      std::size_t count = self.range_
                              ? rest_of_range(self, *self.range_).read(self.block_.data(), self.block_.size())
                              : self.source_.read(self.block_.data(), self.block_.size());
      if (count == 0 && self.packing_ == Packing::tar) {
        // Some image tools leave out the padding after the last file. Its absence shows as a missing end
        // marker.
        count = (tar_block - self.position_ % tar_block) % tar_block;
        std::fill_n(self.block_.begin(), count, '\0');
      }
      return count;
    });
  }

  static la_int64_t skip(archive* /*archive*/, void* client, la_int64_t request) {
    const auto size = static_cast<std::uint64_t>(request);
    // A failure shows again at the next read; libarchive takes no error from here.
    return std::max<la_int64_t>(0, guarded(client, [&](Archive& self) {
                                  return self.range_ ? rest_of_range(self, *self.range_).skip(size)
                                                     : self.source_.skip(size);
                                }));
  }

  static la_int64_t seek(archive* /*archive*/, void* client, la_int64_t offset, int whence) {
    Archive& self = *static_cast<Archive*>(client);
    const std::uint64_t size = self.range_.value_or(FileRange()).size;
    auto wanted = static_cast<std::uint64_t>(offset);
    if (whence == SEEK_CUR) {
      wanted += self.position_;
    } else if (whence == SEEK_END) {
      wanted += size;
    }
    if (wanted > size) {
      return ARCHIVE_FATAL;
    }
    self.position_ = wanted;
    return static_cast<la_int64_t>(wanted);
  }
};

Archive::Archive(Source& source, Packing packing, std::optional<FileRange> range)
    : source_(source),
      packing_(packing),
      range_(range),
      block_(range && packing == Packing::tar ? 16 * KiB : 64 * KiB),
      archive_(archive_read_new(), archive_read_free) {
  archive* handle = archive_.get();
  if (packing == Packing::tar) {
    archive_read_support_format_tar(handle);
  } else if (packing == Packing::zip && range) {
    archive_read_support_format_zip_seekable(handle);
  } else if (packing == Packing::zip) {
    archive_read_support_format_zip_streamable(handle);
  } else if (packing == Packing::deb) {
    archive_read_support_format_ar(handle);
  } else {
    for (const auto support : {archive_read_support_filter_zstd, archive_read_support_filter_xz,
                               archive_read_support_filter_bzip2}) {
      // Anything but OK means that libarchive would run a program for it.
      if (support(handle) != ARCHIVE_OK) {
        throw Error("this build's libarchive lacks zstd, xz or bzip2");
      }
    }
    archive_read_support_format_raw(handle);
    archive_read_support_format_empty(handle);
  }
  archive_read_set_callback_data(handle, this);
  archive_read_set_read_callback(handle, Callbacks::read);
  archive_read_set_skip_callback(handle, Callbacks::skip);
  archive_read_set_seek_callback(handle, range && packing == Packing::zip ? Callbacks::seek : nullptr);
  if (archive_read_open1(handle) != ARCHIVE_OK) {
    fail();
  }
}

void Archive::fail() const {
  if (failure_) {
    std::rethrow_exception(failure_);
  }
  const char* message = archive_error_string(archive_.get());
  constexpr std::array names{"tar archive", "zip archive", "Debian package", "compressed data"};
  throw Error("truncated or corrupt {}: {}", names.at(static_cast<std::size_t>(packing_)),
              message != nullptr ? trim(message) : "it ends early");
}

std::optional<ArchiveEntry> Archive::next() {
  const Utf8Names utf8;
  archive_entry* raw = nullptr;
  const int status = archive_read_next_header(archive_.get(), &raw);
  if (failure_ || (status != ARCHIVE_OK && status != ARCHIVE_WARN && status != ARCHIVE_EOF)) {
    fail();
  }
  if (status == ARCHIVE_EOF) {
    return std::nullopt;
  }
  const auto position = static_cast<std::uint64_t>(archive_filter_bytes(archive_.get(), 0));
  ArchiveEntry entry = describe_entry(raw, position);
  const bool in_place = range_ && packing_ == Packing::tar && archive_entry_sparse_count(raw) == 0 &&
                        position <= range_->size && entry.size <= range_->size - position;
  entry_range_ =
      in_place ? std::optional(FileRange{range_->fd, range_->offset + position, entry.size}) : std::nullopt;
  return entry;
}

std::size_t Archive::read(char* into, std::size_t size) {
  const la_ssize_t count = archive_read_data(archive_.get(), into, size);
  if (count < 0) {
    fail();
  }
  return static_cast<std::size_t>(count);
}

bool Archive::lacks_end_marker() const {
  return packing_ == Packing::tar &&
         archive_filter_bytes(archive_.get(), 0) - archive_read_header_position(archive_.get()) <
             la_int64_t{tar_block};
}

}  // namespace gpuprobe::scan

#include "gpuprobe/util/gzip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include "gpuprobe/util/units.hpp"

namespace gpuprobe::inline util {

bool is_gzip(std::string_view head) { return head.starts_with("\x1f\x8b\x08"); }

GzipSource::GzipSource(Reader& compressed) : compressed_(compressed), stream_(std::make_unique<z_stream>()) {
  constexpr int gzip_wrapper = 16;
  if (inflateInit2(stream_.get(), MAX_WBITS + gzip_wrapper) != Z_OK) {
    throw std::bad_alloc();
  }
}

GzipSource::~GzipSource() { inflateEnd(stream_.get()); }

std::size_t GzipSource::read(char* into, std::size_t size) {
  size = std::min<std::size_t>(size, 1 * GiB);
  stream_->next_out = reinterpret_cast<Bytef*>(into);
  stream_->avail_out = static_cast<uInt>(size);
  while (!ended_ && size != 0 && stream_->avail_out == size) {
    const std::string_view input =
        compressed_.buffered().empty() ? compressed_.peek(128 * KiB) : compressed_.buffered();
    stream_->next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_->avail_in = static_cast<uInt>(input.size());
    const int status = inflate(stream_.get(), Z_NO_FLUSH);
    compressed_.skip(input.size() - stream_->avail_in);
    if (status == Z_STREAM_END) {
      ended_ = !is_gzip(compressed_.peek(3));
      inflateReset(stream_.get());
    } else if (status == Z_BUF_ERROR) {
      throw Error("truncated: the gzip data ends early, at byte {}", compressed_.position());
    } else if (status != Z_OK) {
      throw Error("corrupt gzip data: {}", stream_->msg != nullptr ? stream_->msg : "unknown fault");
    }
  }
  return size - stream_->avail_out;
}

}  // namespace gpuprobe::inline util

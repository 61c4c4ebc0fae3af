#pragma once

#include <memory>

#include "gpuprobe/util/reader.hpp"

struct z_stream_s;

namespace gpuprobe::inline util {

bool is_gzip(std::string_view head);

/// Inflates one or more gzip members. Unlike libarchive's filter it checks each member's CRC, at its end.
class GzipSource : public Source {
 public:
  explicit GzipSource(Reader& compressed);
  GzipSource(const GzipSource&) = delete;
  GzipSource& operator=(const GzipSource&) = delete;
  ~GzipSource() override;

  std::size_t read(char* into, std::size_t size) override;

 private:
  Reader& compressed_;
  std::unique_ptr<z_stream_s> stream_;
  bool ended_ = false;
};

}  // namespace gpuprobe::inline util

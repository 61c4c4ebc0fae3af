#include "gpuprobe/unpack/sources.hpp"

#include <unistd.h>

#include "gpuprobe/unpack/input_limits.hpp"
#include "gpuprobe/util/units.hpp"

namespace gpuprobe::unpack {
namespace {

/// Most streams end before this, and are not worth a thread.
constexpr std::uint64_t read_ahead_from = 2 * MiB;
constexpr std::size_t ahead_block_size = 512 * KiB;
constexpr std::size_t blocks_ahead = 4;

}  // namespace

MemoryFile::MemoryFile(Source& source) : file_(make_memory_file("gpuprobe-input")) {
  if (!file_) {
    throw Error("cannot hold it in memory: {}", errno_text());
  }
  std::string block(64 * KiB, '\0');
  while (const std::size_t count = source.read(block.data(), block.size())) {
    size_ += count;
    if (size_ > largest_held_stream) {
      throw Error(
          "refused: a SIF, squashfs or 7z file over {} cannot be read from a pipe or from packed data; "
          "save it as a file, and scan that",
          format_bytes(largest_held_stream));
    }
    if (!write_all(file_.get(), {block.data(), count})) {
      throw Error("cannot hold it in memory: {}", errno_text());
    }
  }
}

ReadAhead::~ReadAhead() {
  if (producer_.joinable()) {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    producer_.join();
  }
}

void ReadAhead::produce() {
  for (bool more = true; more;) {
    std::string block;
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return stopping_ || !empty_.empty(); });
      if (stopping_) {
        return;
      }
      block = std::move(empty_.front());
      empty_.pop_front();
    }
    block.resize(ahead_block_size);
    std::size_t filled = 0;
    std::exception_ptr failure;
    try {
      for (std::size_t count = 1; count != 0 && filled < block.size(); filled += count) {
        count = source_.read(block.data() + filled, block.size() - filled);
      }
    } catch (...) {
      failure = std::current_exception();
    }
    more = filled == block.size();
    block.resize(filled);
    const std::lock_guard lock(mutex_);
    full_.push_back(std::move(block));
    failure_ = failure;
    ended_ = !more;
    changed_.notify_all();
  }
}

bool ReadAhead::next_block() {
  while (unread_.empty()) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return ended_ || !full_.empty(); });
    if (full_.empty()) {
      if (failure_) {
        std::rethrow_exception(failure_);
      }
      return false;
    }
    empty_.push_back(std::exchange(block_, std::move(full_.front())));
    full_.pop_front();
    unread_ = block_;
    changed_.notify_all();
  }
  return true;
}

std::size_t ReadAhead::read(char* into, std::size_t size) {
  if (!producer_.joinable()) {
    if (read_directly_ < read_ahead_from) {
      const std::size_t count = source_.read(into, size);
      read_directly_ += count;
      return count;
    }
    empty_.resize(blocks_ahead);
    producer_ = std::thread([this] { produce(); });
  }
  const std::size_t count = next_block() ? unread_.copy(into, size) : 0;
  unread_.remove_prefix(count);
  return count;
}

std::uint64_t ReadAhead::skip(std::uint64_t size) {
  std::uint64_t done = 0;
  for (std::uint64_t step = 1; done < size && step != 0; done += step) {
    if (producer_.joinable()) {
      step = next_block() ? std::min<std::uint64_t>(unread_.size(), size - done) : 0;
      unread_.remove_prefix(step);
    } else {
      step = Source::skip(std::min(size - done, read_ahead_from));
    }
  }
  return done;
}

}  // namespace gpuprobe::unpack

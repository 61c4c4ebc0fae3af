#pragma once

#include <termios.h>

#include <memory>

#include "gpuprobe/util/file.hpp"

namespace gpuprobe::record {

/// A pseudo-terminal that stands in for the real one as a command's output, so that the command buffers and
/// colours as it would anyway. The command keeps the real terminal for its input and its signals.
class TerminalChannel {
 public:
  /// Null if `destination` is no terminal, or there is no pseudo-terminal to be had.
  static std::unique_ptr<TerminalChannel> open(int destination, Pipe& ends);
  ~TerminalChannel();
  TerminalChannel(const TerminalChannel&) = delete;
  TerminalChannel& operator=(const TerminalChannel&) = delete;

  /// Programs such as pagers set their modes and read keys through stderr. This gives the real terminal those
  /// modes, and passes keys on while the command is reading.
  void keep_in_step(int master);

 private:
  TerminalChannel(int destination, Fd slave, const termios& original);

  int destination_;
  /// Opened not to block.
  Fd slave_;
  termios original_;
  termios mirrored_{};
  bool changed_ = false;
};

}  // namespace gpuprobe::record

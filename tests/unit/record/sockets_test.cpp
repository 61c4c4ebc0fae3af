#include "gpuprobe/record/sockets.hpp"

#include <gtest/gtest.h>

namespace gpuprobe::record {
namespace {

Strings described_sockets(std::string_view table) {
  Strings lines;
  for (const Socket& socket : parse_sockets(table)) {
    lines.push_back(std::to_string(socket.inode) + " " + socket.local.str() + " " +
                    (socket.listening ? "listens" : socket.remote.str()));
  }
  return lines;
}

TEST(Sockets, OfVersion4) {
  EXPECT_EQ(
      described_sockets("  sl  local_address rem_address st tx_queue rx_queue tr tm->when retrnsmt uid\n"
                        "   0: 0100007F:1F40 00000000:0000 0A 0:0 0:0 0   1000   0 41 1\n"
                        "   1: 0200000A:C000 010200C0:01BB 02 0:0 0:0 0   1000   0 42 1\n"
                        "   2: 0200000A:C001 010200C0:01"),
      (Strings{"41 127.0.0.1:8000 listens", "42 10.0.0.2:49152 192.0.2.1:443"}));
}

TEST(Sockets, OfVersion6AndMappedIntoIt) {
  EXPECT_EQ(
      described_sockets("0: 00000000000000000000000001000000:0050 0000000000000000FFFF0000010200C0:01BB "
                        "01 0:0 0:0 0 0 0 43"),
      Strings{"43 [::1]:80 192.0.2.1:443"});
}

}  // namespace
}  // namespace gpuprobe::record

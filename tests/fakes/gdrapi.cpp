// A fake libgdrapi that insists on GDRCopy's alignment rules.
#include <cerrno>
#include <cstdint>
#include <cstring>

#include "script.hpp"

namespace {

int copy(void* to, const void* from, std::size_t size) {
  const auto start = std::chrono::steady_clock::now();
  std::memcpy(to, from, size);
  fake::spin_until(start, fake::copy_ms("gdrcopy", size));
  return 0;
}

int connection = 0;

}  // namespace

extern "C" {

// From GDRCopy 2.6 on, a dma-buf stands in for the module.
void* gdr_open() {
  return fake::whole("gdrdrv", 1) != 0 || fake::whole("dmabuf") != 0 ? &connection : nullptr;
}
int gdr_close(void* /*connection*/) { return 0; }
int gdr_unpin_buffer(void* /*connection*/, unsigned long /*handle*/) { return 0; }
int gdr_unmap(void* /*connection*/, unsigned long /*handle*/, void* /*mapping*/, std::size_t /*size*/) {
  return 0;
}
int gdr_copy_to_mapping(unsigned long /*handle*/, void* to, const void* from, std::size_t size) {
  return copy(to, from, size);
}
int gdr_copy_from_mapping(unsigned long /*handle*/, void* to, const void* from, std::size_t size) {
  return copy(to, from, size);
}

int gdr_pin_buffer(void* /*connection*/, unsigned long address, std::size_t size, std::uint64_t /*token*/,
                   std::uint32_t /*space*/, unsigned long* handle) {
  *handle = address;
  return (address | size) % 65536 == 0 ? 0 : EINVAL;
}

int gdr_map(void* /*connection*/, unsigned long handle, unsigned long* mapping, std::size_t /*size*/) {
  *mapping = handle;
  return 0;
}
}

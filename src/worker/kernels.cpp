#include "gpuprobe/worker/kernels.hpp"

#include <fmt/format.h>

namespace gpuprobe::worker {
namespace {

/// An old ISA version and target, which every driver from r470 on accepts.
std::string with_header(cuda::Arch arch, std::string_view body) {
  return fmt::format(".version 6.0\n.target sm_{}\n.address_size 64\n{}", arch.number < 50 ? 30 : 50, body);
}

}  // namespace

std::string probe_ptx(cuda::Arch arch) {
  return with_header(arch, R"(
.visible .entry kernel(.param .u64 out, .param .u32 value) {
  .reg .u64 address;
  .reg .u32 number;
  ld.param.u64 address, [out];
  ld.param.u32 number, [value];
  mad.lo.u32 number, number, 3, 1;
  st.global.u32 [address], number;
  ret;
})");
}

std::string copy_ptx(cuda::Arch arch) {
  return with_header(arch, R"(
.visible .entry kernel(.param .u64 to, .param .u64 from, .param .u64 bytes) {
  .reg .u64 target, source, size, whole, self, at, stride, address, low, high;
  .reg .u32 block, blocks, width, thread, one;
  .reg .pred finished;
  ld.param.u64 target, [to];
  ld.param.u64 source, [from];
  ld.param.u64 size, [bytes];
  mov.u32 block, %ctaid.x;
  mov.u32 blocks, %nctaid.x;
  mov.u32 width, %ntid.x;
  mov.u32 thread, %tid.x;
  mad.lo.u32 thread, block, width, thread;
  cvt.u64.u32 self, thread;
  mul.wide.u32 stride, blocks, width;
  shl.b64 stride, stride, 4;
  shl.b64 at, self, 4;
  and.b64 whole, size, -16;
next_block:
  setp.ge.u64 finished, at, whole;
  @finished bra last_bytes;
  add.u64 address, source, at;
  ld.global.v2.u64 {low, high}, [address];
  add.u64 address, target, at;
  st.global.v2.u64 [address], {low, high};
  add.u64 at, at, stride;
  bra next_block;
last_bytes:
  add.u64 at, whole, self;
  setp.ge.u64 finished, at, size;
  @finished ret;
  add.u64 address, source, at;
  ld.global.u8 one, [address];
  add.u64 address, target, at;
  st.global.u8 [address], one;
  ret;
})");
}

std::string spin_ptx(cuda::Arch arch) {
  return with_header(arch, R"(
.visible .entry kernel(.param .u64 nanoseconds) {
  .reg .u64 until, now;
  .reg .pred early;
  ld.param.u64 until, [nanoseconds];
  mov.u64 now, %globaltimer;
  add.u64 until, until, now;
again:
  mov.u64 now, %globaltimer;
  setp.lt.u64 early, now, until;
  @early bra again;
  ret;
})");
}

std::string link_ptx(const DriverApi& cuda, std::string ptx) {
  Owned link(cuda.destroy_link);
  cuda.create_link(0U, nullptr, nullptr, link.out());
  cuda.add_to_link(link.get(), CU_JIT_INPUT_PTX, ptx.data(), ptx.size() + 1, "probe", 0U, nullptr, nullptr);
  void* cubin = nullptr;
  std::size_t size = 0;
  cuda.complete_link(link.get(), &cubin, &size);
  return {static_cast<const char*>(cubin), size};
}

}  // namespace gpuprobe::worker

// A library that hands the fatbin in the file "blob" to the fake driver, as NVIDIA's own libraries do.
// The test that needs it compiles it.
asm(".section .nv_fatbin,\"a\"\n"
    "image: .incbin \"blob\"\n"
    ".text");

extern "C" {
int fake_private_load(const void* image);
extern const char image[] __attribute__((visibility("hidden")));  // NOLINT(modernize-avoid-c-arrays)

int work() { return fake_private_load(image); }
}

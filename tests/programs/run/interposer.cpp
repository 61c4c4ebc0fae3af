// Preloaded, it lets cuInit through only after TURNS tries for a turn that is never free.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

extern "C" int cuInit(unsigned flags) {
  for (int tries = std::atoi(std::getenv("TURNS")); tries > 0 && access("turn", F_OK) != 0; --tries) {
    usleep(100'000);
  }
  return reinterpret_cast<decltype(&cuInit)>(dlsym(RTLD_NEXT, "cuInit"))(flags);
}

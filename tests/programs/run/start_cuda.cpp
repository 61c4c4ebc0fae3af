// Starts the driver. With an argument, it then makes a mistake that AddressSanitizer or valgrind reports.
#include <cstdlib>

extern "C" int cuInit(unsigned flags);

int main(int count, char**) {
  const int status = cuInit(0);
  if (count > 1) {
    static_cast<volatile char*>(std::malloc(1))[count] = 0;
  }
  return status;
}

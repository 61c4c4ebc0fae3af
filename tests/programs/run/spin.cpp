// Uses the processor in a function that only the symbol table names.
#include <ctime>

static void build_tables() {
  for (volatile unsigned work = 0; work % 1'000'000 != 0 || std::clock() < CLOCKS_PER_SEC * 6 / 10;) {
    work = work + 1;
  }
}

int main() { build_tables(); }

// Ends with status 0 if it can open the library in its argument.
#include <dlfcn.h>

int main(int, char** arguments) { return dlopen(arguments[1], RTLD_NOW) != nullptr ? 0 : 1; }

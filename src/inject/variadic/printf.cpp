// Of the tracer, this file alone is compiled with floating-point registers, in which arguments may come.
#include "gpuprobe/inject/printf.hpp"

namespace gpuprobe::inject {

int traced_printf(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = traced_vfprintf(output_stream(), format, arguments);
  va_end(arguments);
  return result;
}

int traced_printf_chk(int level, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = traced_vfprintf_chk(output_stream(), level, format, arguments);
  va_end(arguments);
  return result;
}

int traced_fprintf(FILE* stream, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = traced_vfprintf(stream, format, arguments);
  va_end(arguments);
  return result;
}

int traced_fprintf_chk(FILE* stream, int level, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = traced_vfprintf_chk(stream, level, format, arguments);
  va_end(arguments);
  return result;
}

void traced_error(int status, int cause, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  traced_verror(status, cause, format, arguments);
  va_end(arguments);
}

}  // namespace gpuprobe::inject

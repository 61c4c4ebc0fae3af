// The stand-ins for printf, fprintf and error. They keep what is printed to stderr; see endings.hpp.
#pragma once

#include <cstdarg>
#include <cstdio>

namespace gpuprobe::inject {

int traced_printf(const char* format, ...);
int traced_printf_chk(int level, const char* format, ...);
int traced_fprintf(FILE* stream, const char* format, ...);
int traced_fprintf_chk(FILE* stream, int level, const char* format, ...);
void traced_error(int status, int cause, const char* format, ...);

/// The program's stdout.
FILE* output_stream();
void traced_verror(int status, int cause, const char* format, va_list arguments);
int traced_vfprintf(FILE* stream, const char* format, va_list arguments);
int traced_vfprintf_chk(FILE* stream, int level, const char* format, va_list arguments);

}  // namespace gpuprobe::inject

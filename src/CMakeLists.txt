# Adds a part's sources to a target. clang's analyser looks into included source files only from a file with
# "UnifiedSource" in its name.
function(add_part target part)
  file(GLOB sources CONFIGURE_DEPENDS ${part}/*.cpp)
  target_sources(${target} PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${part}_UnifiedSource)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${GPUPROBE_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

# The tracer runs inside other programs: it links nothing, and leaves floating-point registers as it finds them.
add_library(tracer MODULE)
add_part(tracer tracer)
target_include_directories(tracer PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(tracer SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(tracer PRIVATE -O2 -fno-builtin -fno-exceptions -fno-rtti -fno-stack-protector
  -fno-omit-frame-pointer -fasynchronous-unwind-tables -fvisibility=hidden -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS
  $<$<CXX_COMPILER_ID:GNU>:-mgeneral-regs-only> $<$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},aarch64>:-mno-outline-atomics>)
target_link_options(tracer PRIVATE -nostdlib -s
  LINKER:--no-undefined,--hash-style=both,--eh-frame-hdr,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/tracer/exports.map)

set(version_file ${CMAKE_CURRENT_BINARY_DIR}/version.cpp)
add_custom_target(version BYPRODUCTS ${version_file}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${version_file} -DVERSION=${PROJECT_VERSION} -DSOURCE=${PROJECT_SOURCE_DIR}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/cmake/Version.cmake)

add_library(gpuprobe_core STATIC ${version_file})
foreach(part cli worker diagnose render probe scan trace report compare binary host util)
  add_part(gpuprobe_core ${part})
endforeach()
add_dependencies(gpuprobe_core version tracer)
target_include_directories(gpuprobe_core PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(gpuprobe_core PUBLIC gpuprobe_dependencies)
target_compile_options(gpuprobe_core PRIVATE -ffunction-sections -fdata-sections)
if(GPUPROBE_SANITIZE)
  target_compile_options(gpuprobe_core PUBLIC -fsanitize=${GPUPROBE_SANITIZE} -fno-sanitize-recover=all -O1 -g1
                         -D_GLIBCXX_ASSERTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  target_link_options(gpuprobe_core PUBLIC -fsanitize=${GPUPROBE_SANITIZE})
endif()

set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_tracer.S)
file(GENERATE OUTPUT ${embedded} CONTENT "\
.section .rodata
.globl gpuprobe_tracer_begin, gpuprobe_tracer_end
gpuprobe_tracer_begin: .incbin \"$<TARGET_FILE:tracer>\"
gpuprobe_tracer_end:
.section .note.GNU-stack, \"\", %progbits
")
add_custom_command(OUTPUT ${embedded}.o DEPENDS tracer ${embedded} COMMAND ${CMAKE_C_COMPILER} -c ${embedded} -o ${embedded}.o)
target_sources(gpuprobe_core PRIVATE ${embedded}.o)

add_executable(gpuprobe main.cpp)
target_link_libraries(gpuprobe PRIVATE gpuprobe_core)
target_link_options(gpuprobe PRIVATE LINKER:--gc-sections)
set_target_properties(gpuprobe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/Parts.cmake)

add_part(util FLOOR 0 LIBRARIES fmt::fmt-header-only Threads::Threads ZLIB::ZLIB crypto utf8proc rapidjson)
add_part(cuda FLOOR 1 USES util)
add_part(binary FLOOR 2 USES cuda LIBRARIES zstd lz4)
add_part(report FLOOR 2 USES cuda LIBRARIES nlohmann_json::nlohmann_json)
add_part(host FLOOR 3 USES report)
add_part(diagnose FLOOR 3 USES report)
add_part(render FLOOR 3 USES report)
add_part(compare FLOOR 3 USES report)
add_part(worker FLOOR 4 USES binary host LIBRARIES CUDA::cudart_static ${CMAKE_DL_LIBS})
add_part(unpack FLOOR 3 USES binary report LIBRARIES LibArchive::LibArchive squashfs)
add_part(installation FLOOR 4 USES unpack)
add_part(verdict FLOOR 4 USES unpack)
add_part(recording FLOOR 3 USES report)
add_part(analyse FLOOR 4 USES recording)
add_part(survey FLOOR 5 USES recording installation verdict)
add_part(probe FLOOR 5 USES worker verdict)
add_part(retarget FLOOR 5 USES verdict host)
add_part(record FLOOR 6 USES analyse host survey LIBRARIES dw pcre2-8 beast ssl)
add_part(trials FLOOR 7 USES record)
add_part(container FLOOR 7 USES record)
add_part(starts FLOOR 8 USES probe analyse trials container)
add_part(cli FLOOR 9 USES starts retarget compare diagnose render LIBRARIES CLI11::CLI11)

# Boost is slow to compile, and apart it is seldom compiled again.
set_source_files_properties(record/http_probe.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Boost.Asio has fences, which ThreadSanitizer does not follow. Only one thread uses it here.
if(GPUPROBE_SANITIZE STREQUAL "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_source_files_properties(record/http_probe.cpp PROPERTIES COMPILE_OPTIONS -Wno-tsan)
endif()

# The tracer runs inside other programs: it links nothing, and leaves floating-point registers as it finds them.
add_library(tracer MODULE)
add_sources(tracer inject)
target_compile_options(tracer PRIVATE $<$<CXX_COMPILER_ID:GNU>:-mgeneral-regs-only>)
# Only the stand-ins for fprintf and error take floating-point arguments.
add_library(tracer_variadic OBJECT inject/variadic/printf.cpp)
set_target_properties(tracer_variadic PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(tracer PRIVATE tracer_variadic)
foreach(target tracer tracer_variadic)
  offer_headers(${target} inject PRIVATE)
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_options(${target} PRIVATE -O2 -fno-builtin -fno-exceptions -fno-rtti -fno-stack-protector
    -fno-omit-frame-pointer -fasynchronous-unwind-tables -fvisibility=hidden -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS
    $<$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},aarch64>:-mno-outline-atomics>)
endforeach()
target_link_options(tracer PRIVATE -nostdlib -s
  LINKER:--no-undefined,--hash-style=both,--eh-frame-hdr,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/inject/exports.map)

set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_tracer.S)
file(GENERATE OUTPUT ${embedded} CONTENT "\
.section .rodata
.globl gpuprobe_tracer_begin, gpuprobe_tracer_end
gpuprobe_tracer_begin: .incbin \"$<TARGET_FILE:tracer>\"
gpuprobe_tracer_end:
.section .note.GNU-stack, \"\", %progbits
")
add_custom_command(OUTPUT ${embedded}.o DEPENDS tracer ${embedded} COMMAND ${CMAKE_C_COMPILER} -c ${embedded} -o ${embedded}.o)
target_sources(gpuprobe_record PRIVATE ${embedded}.o)
offer_headers(gpuprobe_record inject PUBLIC)

set(version_file ${CMAKE_CURRENT_BINARY_DIR}/version.cpp)
add_custom_target(version BYPRODUCTS ${version_file}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${version_file} -DVERSION=${PROJECT_VERSION} -DSOURCE=${PROJECT_SOURCE_DIR}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/cmake/Version.cmake)
target_sources(gpuprobe_cli PRIVATE ${version_file})
add_dependencies(gpuprobe_cli version)

add_executable(gpuprobe main.cpp)
target_link_libraries(gpuprobe PRIVATE gpuprobe_cli)
target_link_options(gpuprobe PRIVATE LINKER:--gc-sections)
set_target_properties(gpuprobe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

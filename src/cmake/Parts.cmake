# The program is made of parts: a folder in src and in include/gpuprobe, a namespace and a target each.

# Adds a part's sources to a target. clang's analyser looks into included source files only from a file with
# "UnifiedSource" in its name.
function(add_sources target part)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${part}/*.cpp)
  target_sources(${target} PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${part}_UnifiedSource)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${GPUPROBE_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

# Gives a target an include directory that holds one part's headers and no others.
function(offer_headers target part scope)
  set(root ${PROJECT_BINARY_DIR}/parts/${part}/include)
  file(MAKE_DIRECTORY ${root}/gpuprobe)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include/gpuprobe/${part} ${root}/gpuprobe/${part} SYMBOLIC)
  target_include_directories(${target} ${scope} ${root})
endfunction()

# add_part(NAME FLOOR N [USES part...] [LIBRARIES library...]) makes the target gpuprobe_NAME. It can include only
# the parts that it uses, and those that they use, and each must lie on a lower floor.
function(add_part part)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" FLOOR "USES;LIBRARIES")
  set(target gpuprobe_${part})
  add_library(${target} STATIC)
  add_sources(${target} ${part})
  offer_headers(${target} ${part} PUBLIC)
  set_target_properties(${target} PROPERTIES FLOOR ${arg_FLOOR})
  target_compile_options(${target} PRIVATE -ffunction-sections -fdata-sections)
  target_link_libraries(${target} PUBLIC gpuprobe_options ${arg_LIBRARIES})
  foreach(used ${arg_USES})
    get_target_property(used_floor gpuprobe_${used} FLOOR)
    if(NOT used_floor LESS arg_FLOOR)
      message(FATAL_ERROR "${part} is on floor ${arg_FLOOR}, and cannot use ${used} on floor ${used_floor}")
    endif()
    target_link_libraries(${target} PUBLIC gpuprobe_${used})
  endforeach()
endfunction()

# What all parts, and the tests that link them, are compiled with.
add_library(gpuprobe_options INTERFACE)
if(GPUPROBE_SANITIZE)
  target_compile_options(gpuprobe_options INTERFACE -fsanitize=${GPUPROBE_SANITIZE} -fno-sanitize-recover=all -O1 -g1
                         -D_GLIBCXX_ASSERTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  target_link_options(gpuprobe_options INTERFACE -fsanitize=${GPUPROBE_SANITIZE})
endif()
if(GPUPROBE_COVERAGE)
  target_compile_options(gpuprobe_options INTERFACE --coverage -fprofile-update=atomic -O0)
  target_link_options(gpuprobe_options INTERFACE --coverage)
endif()

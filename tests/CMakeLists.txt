find_package(GTest REQUIRED)
find_package(Python3 3.9 REQUIRED)

# Everything that the Python tests need lies under one folder, which can be copied to a machine with a GPU.
set(kit ${PROJECT_BINARY_DIR}/kit)

function(add_fake target folder file)
  add_library(${target} SHARED ${ARGN})
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_options(${target} PRIVATE -O1)
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions)
  set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file}
                        LIBRARY_OUTPUT_DIRECTORY ${kit}/${folder} SKIP_BUILD_RPATH ON)
endfunction()

set(driver fakes/driver.cpp fakes/driver_memory.cpp fakes/driver_modules.cpp)
add_fake(fake_driver fakes libcuda.so.1 ${driver})
add_fake(fake_old_driver old-driver libcuda.so.1 ${driver})
target_compile_definitions(fake_old_driver PRIVATE OLD_DRIVER)
set_target_properties(fake_driver fake_old_driver PROPERTIES UNITY_BUILD ON)
add_fake(fake_jit fakes libnvidia-ptxjitcompiler.so.1 fakes/compilers.cpp)
add_fake(fake_nvrtc fakes libnvrtc.so fakes/compilers.cpp)
add_fake(fake_runtime fakes libcudart.so fakes/runtime.cpp)
add_fake(fake_nvml fakes libnvidia-ml.so.1 fakes/nvml.cpp)
add_fake(fake_gdrapi gdrcopy libgdrapi.so.2 fakes/gdrapi.cpp)
add_fake(fake_machine . libmachine.so fakes/machine.cpp)
target_compile_options(fake_machine PRIVATE -U_FORTIFY_SOURCE)
add_fake(greedy . libgreedy.so programs/greedy.cpp)
if(TARGET CUDA::cupti)
  add_fake(cupti_jit . cupti_jit.so programs/cupti_jit.cpp)
  target_link_libraries(cupti_jit PRIVATE CUDA::cupti)
endif()

add_executable(bare programs/bare.cpp)
# It finds the real libcuda.so.1 or the fake one when it runs.
target_link_libraries(bare PRIVATE fake_driver)
target_include_directories(bare SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
add_executable(first_call programs/first_call.cpp)
add_executable(parse_only benchmarks/parse_only.cpp)
target_link_libraries(parse_only PRIVATE nlohmann_json::nlohmann_json)
set_target_properties(bare first_call parse_only PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${kit} SKIP_BUILD_RPATH ON)

add_custom_command(OUTPUT ${kit}/matrix/cubin DEPENDS matrix/builds.py matrix/kernel.cu matrix/second.cu
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/matrix/builds.py ${CUDAToolkit_NVCC_EXECUTABLE} ${kit}/matrix)
add_custom_command(OUTPUT ${kit}/seeds/elf/sections DEPENDS fuzz/seeds.py support/samples.py
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/seeds.py ${kit}/seeds)
add_custom_target(samples ALL DEPENDS ${kit}/matrix/cubin ${kit}/seeds/elf/sections)

add_executable(unit_tests unit/fuzz_test.cpp unit/machinery_test.cpp unit/values_test.cpp)
target_link_libraries(unit_tests PRIVATE gpuprobe_core GTest::gtest_main)
target_compile_definitions(unit_tests PRIVATE FUZZ_SEEDS="${kit}/seeds")
target_compile_options(unit_tests PRIVATE -O0)
set_target_properties(unit_tests PROPERTIES UNITY_BUILD ON)
add_test(NAME unit COMMAND unit_tests)

add_library(fuzzer_entry OBJECT fuzz/fuzzer.cpp)
target_link_libraries(fuzzer_entry PRIVATE gpuprobe_core)

# A folder's tests that all skip end with status 77; see conftest.py.
foreach(folder cli gpu)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/test_*.py)
  foreach(file ${files})
    get_filename_component(name ${file} NAME_WE)
    string(REPLACE test_ ${folder}. name ${name})
    add_test(NAME ${name} COMMAND Python3::Interpreter -m pytest -q -rs -p no:cacheprovider ${file})
    set_tests_properties(${name} PROPERTIES LABELS ${folder} SKIP_RETURN_CODE 77 TIMEOUT 1500 ENVIRONMENT
      "GPUPROBE_BUILD=${PROJECT_BINARY_DIR}")
  endforeach()
endforeach()

add_library(fuzz_support OBJECT fuzz.c scratch.c)
target_link_libraries(fuzz_support PUBLIC sonde_base sonde_proto PkgConfig::ZLIB)
target_compile_definitions(fuzz_support PRIVATE FUZZ_BINARIES="${CMAKE_CURRENT_BINARY_DIR}/binaries")
target_link_options(fuzz_support INTERFACE -fsanitize=fuzzer
                    LINKER:--wrap=open64,--wrap=fopen64,--wrap=arena_alloc)

target_compile_options(sonde_proto PRIVATE
                       -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/unguided.txt)

# Its own branches would only distract libFuzzer.
add_library(fuzz_mutator OBJECT mutator.c)
target_link_libraries(fuzz_mutator PUBLIC sonde_base)
target_compile_options(fuzz_mutator PRIVATE -fno-sanitize=fuzzer-no-link)

add_custom_target(fuzzers)

# fuzz_NAME.c, linked with the given libraries.
function(sonde_fuzzer name)
  add_executable(fuzz_${name} fuzz_${name}.c)
  target_link_libraries(fuzz_${name} fuzz_support ${ARGN})
  add_dependencies(fuzzers fuzz_${name})
endfunction()

sonde_fuzzer(frames sonde_result)
sonde_fuzzer(serial sonde_link)
sonde_fuzzer(codec sonde_proto)
sonde_fuzzer(cfi sonde_unwind)
sonde_fuzzer(exidx sonde_unwind)
sonde_fuzzer(starts sonde_unwind)
sonde_fuzzer(go sonde_symbols)
sonde_fuzzer(certificate sonde_link)
target_link_options(fuzz_certificate PRIVATE LINKER:--wrap=g_spawn_sync)
sonde_fuzzer(parts sonde_symbols)
sonde_fuzzer(fetch fuzz_mutator sonde_collect)
sonde_fuzzer(jit sonde_finalize)
sonde_fuzzer(perf sonde_import sonde_finalize sonde_query)
sonde_fuzzer(recording fuzz_mutator sonde_finalize sonde_query)
sonde_fuzzer(windows fuzz_mutator sonde_import sonde_finalize sonde_query)
sonde_fuzzer(profile fuzz_mutator sonde_viewer)

# Each call that machine.c stands in for is taken from the agent.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/agent/*.c)
list(FILTER sources EXCLUDE REGEX "/agent/(probe/|serial/|unpack/|main\\.c|offline\\.c|standalone\\.c)")
add_library(fuzz_machine OBJECT machine.c)
add_library(fuzz_agent_code STATIC ${sources})
target_link_libraries(fuzz_agent_code PUBLIC sonde_proto)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS machine.c)
file(READ machine.c machine)
string(REGEX MATCHALL "(__wrap_|\nANSWER\\(|\nFORBID\\()[a-z0-9_]+" calls "${machine}")
list(TRANSFORM calls REPLACE "^(__wrap_|[^(]*\\()" "LINKER:--wrap=")
target_link_options(fuzz_machine INTERFACE ${calls})

sonde_fuzzer(agent fuzz_mutator fuzz_machine fuzz_agent_code)
target_link_options(fuzz_agent PRIVATE
                    LINKER:--wrap=channel_new,--wrap=files_new,--wrap=pb__start__unpack)
sonde_fuzzer(probe_ring fuzz_machine fuzz_agent_code)
sonde_fuzzer(jit_files fuzz_agent_code)
sonde_fuzzer(walk fuzz_agent_code)
sonde_fuzzer(side fuzz_agent_code)
target_link_options(fuzz_side PRIVATE LINKER:--wrap=tasks_code,--wrap=process_memory_read)

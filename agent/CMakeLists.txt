set(SONDE_AGENT_DIR ${PROJECT_BINARY_DIR} CACHE PATH "Where sonde-agent-ARCH is written")

function(find_static_library variable name header)
  find_library(${variable} lib${name}.a)
  find_path(${variable}_INCLUDE ${header})
  if(NOT ${variable} OR NOT ${variable}_INCLUDE)
    message(FATAL_ERROR
      "The agent is linked statically, and the toolchain lacks lib${name}.a or ${header}. Add "
      "${name}-staticdev to a Yocto SDK, set BR2_SHARED_STATIC_LIBS in Buildroot, or pass "
      "-D${variable}=FILE and -D${variable}_INCLUDE=DIR. See docs/building.md.")
  endif()
endfunction()
find_static_library(AGENT_LZ4 lz4 lz4.h)
find_static_library(AGENT_PROTOBUF protobuf-c protobuf-c/protobuf-c.h)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/agent/(probe|serial|unpack)/")
# All but the table of sources, which decides how much of the rest is linked.
set(shared ${sources})
list(FILTER shared EXCLUDE REGEX "/agent/source_table\\.c$")
add_library(agent-parts OBJECT ${shared} ${SONDE_PROTO_SOURCES})
sonde_use_schemas(agent-parts wire flight)
target_include_directories(agent-parts SYSTEM PUBLIC ${AGENT_LZ4_INCLUDE} ${AGENT_PROTOBUF_INCLUDE})
target_compile_options(agent-parts PUBLIC -Os -ffunction-sections -fdata-sections
                       -fno-asynchronous-unwind-tables)
target_compile_definitions(agent-parts PUBLIC NDEBUG SONDE_VERSION="${PROJECT_VERSION}")
target_link_options(agent-parts INTERFACE -static -s -Wl,--gc-sections)
target_link_libraries(agent-parts PUBLIC ${AGENT_LZ4} ${AGENT_PROTOBUF})

# What follows needs the clang, lld and musl of cross/toolchain.cmake.
if(SONDE_CROSS)
  # Only what runs for each sample is compiled for speed, and on MIPS not even that.
  set(cold ${sources} ${SONDE_PROTO_SOURCES} ${PROJECT_BINARY_DIR}/proto/wire.pb-c.c
           ${PROJECT_BINARY_DIR}/proto/flight.pb-c.c)
  if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^mips")
    list(FILTER cold EXCLUDE REGEX "/(scrub|walk|codec_encode|address_space|frame|ring|perf_record|time_order)\\.c$")
  endif()
  set_source_files_properties(${cold} PROPERTIES COMPILE_OPTIONS -Oz)
  target_compile_options(agent-parts PUBLIC -flto -g0 -fomit-frame-pointer -fno-unwind-tables)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/discard.ld)
  target_link_options(agent-parts INTERFACE -flto
    LINKER:--icf=all,-O2,--build-id=none,--no-eh-frame-hdr,--no-rosegment,-z,norelro,-T,${script})
  # libgcc's division calls it, but is chosen only after the optimizer has dropped what is unused.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL arm)
    target_link_options(agent-parts INTERFACE LINKER:-u,raise)
  endif()
  # Code whose instructions stay in their usual order and place packs better.
  target_link_options(agent-parts INTERFACE -Wl,-mllvm,-disable-machine-licm
                      -Wl,-mllvm,-disable-lsr -Wl,-mllvm,-disable-block-placement
                      -Wl,-mllvm,-tail-dup-size=0 -Wl,-mllvm,-enable-pre=false)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|x86_64)$")
    target_link_options(agent-parts INTERFACE -Wl,-mllvm,-enable-misched=false)
  endif()
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    target_link_options(agent-parts INTERFACE -Wl,-mllvm,-enable-machine-outliner=never
                        -Wl,-mllvm,-enable-post-misched=false)
  endif()
  # MIPS has the bulkiest code, so it alone gives up inlining between files, and what else
  # trades size for speed.
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^mips")
    target_link_options(agent-parts INTERFACE -Wl,-mllvm,-mno-check-zero-division
                        -Wl,-mllvm,-inline-threshold=-200
                        -Wl,-mllvm,-inlinehint-threshold=0 -Wl,-mllvm,-disable-machine-sink
                        -Wl,-mllvm,-mips-tail-calls -Wl,-mllvm,-enable-merge-functions
                        -Wl,-mllvm,-enable-shrink-wrap=false -Wl,-mllvm,-tail-merge-size=1)
  endif()
endif()

# A toolchain file may leave the processor out, or give it any name.
string(REGEX REPLACE "[^A-Za-z0-9_.+-]" "_" processor "${CMAKE_SYSTEM_PROCESSOR}")
if(processor STREQUAL "")
  set(processor custom)
endif()

function(add_agent name)
  add_executable(${name} source_table.c)
  target_link_libraries(${name} agent-parts)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${name}-${processor}
                        RUNTIME_OUTPUT_DIRECTORY ${SONDE_AGENT_DIR})
  if(SONDE_CROSS)
    set_target_properties(${name} PROPERTIES LINK_DEPENDS ${script})
    add_custom_command(TARGET ${name} POST_BUILD
                       COMMAND ${CMAKE_STRIP} --strip-sections $<TARGET_FILE:${name}>)
  endif()
endfunction()

function(add_tiny_program name)
  add_executable(${name} unpack/start.c ${ARGN})
  target_compile_options(${name} PRIVATE -Oz -flto -g0 -fomit-frame-pointer -fno-unwind-tables
                         -fno-asynchronous-unwind-tables)
  target_link_options(${name} PRIVATE -static -s -flto
    LINKER:--gc-sections,--build-id=none,--no-eh-frame-hdr,--no-rosegment,-z,norelro,-T,${script})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${name}-${processor}
                        RUNTIME_OUTPUT_DIRECTORY ${SONDE_AGENT_DIR})
  add_custom_command(TARGET ${name} POST_BUILD
                     COMMAND ${CMAKE_STRIP} --strip-sections $<TARGET_FILE:${name}>)
endfunction()

add_agent(sonde-agent)
install(TARGETS sonde-agent DESTINATION libexec/sonde)

if(SONDE_CROSS)
  add_agent(sonde-small-agent)
  target_compile_definitions(sonde-small-agent PRIVATE SMALL_AGENT)

  add_tiny_program(sonde-unpack unpack/unpack.c)
  add_tiny_program(sonde-serial serial/serial.c ../proto/serial_frame.c ../proto/serial_stream.c)
endif()

add_subdirectory(probe)

# A probe links no library at all, and has unwind tables for exceptions and for the host.
function(sonde_probe name)
  add_library(${name} MODULE ${ARGN})
  target_compile_options(${name} PRIVATE -Os -g0 -fPIC -fvisibility=hidden -ffreestanding
                         -fno-stack-protector -fomit-frame-pointer -fasynchronous-unwind-tables
                         -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS -U_TIME_BITS)
  target_link_options(${name} PRIVATE -nostdlib -s
                      LINKER:-z,now,-z,noexecstack,--build-id,--eh-frame-hdr)
  # lookup_withdraw needs the symbol table apart from the code, as lld always puts it.
  if(NOT SONDE_CROSS)
    target_link_options(${name} PRIVATE LINKER:-z,separate-code)
  endif()
  # MIPS has only the older kind of hash table, as uClibc mostly does. lld writes it wrongly for s390x.
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^s390")
    target_link_options(${name} PRIVATE LINKER:--hash-style=gnu)
  elseif(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^mips")
    target_link_options(${name} PRIVATE LINKER:--hash-style=both)
  endif()
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)")
    target_compile_options(${name} PRIVATE -mno-outline-atomics)
  endif()
  set_target_properties(${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}-${processor}
                        LIBRARY_OUTPUT_DIRECTORY ${SONDE_AGENT_DIR})
  install(TARGETS ${name} DESTINATION libexec/sonde)
  # It passes no floating-point values. Without a claim to either convention in its header, the
  # loaders of both armel and armhf take it.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL arm)
    add_custom_command(TARGET ${name} POST_BUILD VERBATIM
      COMMAND dd if=/dev/zero of=$<TARGET_FILE:${name}> bs=1 seek=37 count=1 conv=notrunc status=none)
  endif()
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.c)
sonde_probe(sonde-probe ${sources})
set_source_files_properties(heap.c PROPERTIES COMPILE_OPTIONS -O2)
sonde_probe(sonde-probe-itt attach.c itt.c link.c lookup.c memory.c system.c itt_only/stand_ins.c)
target_compile_options(sonde-probe-itt PRIVATE -ffunction-sections)
# It travels with every first upload, and arm64's has both of these.
if(SONDE_CROSS AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm)$")
  target_compile_options(sonde-probe-itt PRIVATE -flto)
  target_link_options(sonde-probe-itt PRIVATE -flto)
  add_custom_command(TARGET sonde-probe-itt POST_BUILD
                     COMMAND ${CMAKE_STRIP} --strip-sections $<TARGET_FILE:sonde-probe-itt>)
endif()
# On 32-bit ARM this would call the library for a division.
if(SONDE_CROSS AND CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  target_compile_options(sonde-probe-itt PRIVATE -Oz)
endif()
target_link_options(sonde-probe-itt PRIVATE LINKER:--gc-sections)

# Makes the calls that SOURCES make into a pkg-config module load it on demand, in place of linking
# it (see base/on_demand.h). A generated header has a macro for each function that it exports.
function(sonde_load_on_demand module)
  list(GET ${module}_LINK_LIBRARIES 0 file)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" PREFIX "HEADERS;SOURCES")
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${file} OUTPUT_VARIABLE headers ERROR_QUIET)
  # The fuzzers cannot see the machine's files.
  if(SONDE_FUZZ OR NOT headers MATCHES "SONAME +([^\n]+)")
    return()
  endif()
  set(soname ${CMAKE_MATCH_1})
  execute_process(COMMAND ${CMAKE_NM} -D ${file} OUTPUT_VARIABLE symbols)
  string(REGEX MATCHALL " T ${_PREFIX}[A-Za-z0-9_]+" names "${symbols}")
  list(TRANSFORM names REPLACE " T (.+)"
       "#ifndef \\1\n#define \\1 ON_DEMAND(\"${soname}\", \\1)\n#endif\n")
  list(TRANSFORM _HEADERS REPLACE ".+" "#include <\\0>\n")
  string(JOIN "" text ${_HEADERS} "#include \"host/base/on_demand.h\"\n" ${names})
  set(header ${CMAKE_CURRENT_BINARY_DIR}/on_demand/${soname}.h)
  file(GENERATE OUTPUT ${header} CONTENT "${text}")
  set_property(SOURCE ${_SOURCES} APPEND PROPERTY COMPILE_OPTIONS -include ${header})
  set_property(TARGET PkgConfig::${module} PROPERTY INTERFACE_LINK_LIBRARIES "")
  set_property(GLOBAL APPEND PROPERTY SONDE_ON_DEMAND ${soname})
endfunction()

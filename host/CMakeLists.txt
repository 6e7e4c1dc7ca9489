pkg_check_modules(GLIB REQUIRED IMPORTED_TARGET GLOBAL glib-2.0)
pkg_check_modules(PROTO REQUIRED IMPORTED_TARGET libprotobuf-c liblz4)

# One library per stage, named after its folder. A stage links only stages before it.
function(sonde_stage name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${name}/*.c)
  add_library(sonde_${name} STATIC ${sources})
  target_link_libraries(sonde_${name} PUBLIC ${ARGN})
endfunction()

add_library(sonde_proto STATIC ${SONDE_PROTO_SOURCES})
sonde_use_schemas(sonde_proto wire profile flight)
target_link_libraries(sonde_proto PUBLIC PkgConfig::PROTO)

pkg_check_modules(SSH REQUIRED IMPORTED_TARGET libssh)
pkg_check_modules(TELNET REQUIRED IMPORTED_TARGET libtelnet)
pkg_check_modules(DW REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)
pkg_check_modules(JSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(UNPACK REQUIRED IMPORTED_TARGET libdeflate liblzma libzstd)
pkg_check_modules(CAPSTONE REQUIRED IMPORTED_TARGET capstone)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(HTTP REQUIRED IMPORTED_TARGET libmicrohttpd)

include(on_demand.cmake)
file(GLOB ssh_sources CONFIGURE_DEPENDS link/ssh/*.c)
sonde_load_on_demand(SSH PREFIX ssh_ HEADERS libssh/libssh.h libssh/callbacks.h
  SOURCES ${ssh_sources})
sonde_load_on_demand(CAPSTONE PREFIX cs_ HEADERS capstone/capstone.h
  SOURCES symbols/disassembler.c)
sonde_load_on_demand(SQLITE PREFIX sqlite3_ HEADERS sqlite3.h SOURCES export/sqlite.c)
sonde_load_on_demand(HTTP PREFIX MHD_ HEADERS microhttpd.h SOURCES viewer/server.c)
set_property(GLOBAL APPEND PROPERTY SONDE_ON_DEMAND libstdc++.so.6) # see symbols/languages/cxx.c

sonde_stage(base PkgConfig::GLIB PkgConfig::PROTO m ${CMAKE_DL_LIBS})
sonde_stage(link sonde_base sonde_proto PkgConfig::SSH PkgConfig::TELNET PkgConfig::ZLIB
  PkgConfig::UNPACK)
sonde_stage(symbols PkgConfig::CAPSTONE sonde_base sonde_proto PkgConfig::DW PkgConfig::ZLIB
  PkgConfig::UNPACK)
sonde_stage(unwind sonde_symbols)
sonde_stage(arch sonde_unwind)
# host/base/architecture.h declares the descriptors for all stages.
target_link_libraries(sonde_base PUBLIC sonde_arch)
set_target_properties(sonde_base PROPERTIES LINK_INTERFACE_MULTIPLICITY 6)
sonde_stage(result sonde_base sonde_proto)
sonde_stage(collect sonde_link sonde_result)
sonde_stage(import sonde_result PkgConfig::UNPACK)
sonde_stage(finalize sonde_result sonde_unwind)
sonde_stage(profile sonde_result)
sonde_stage(query sonde_profile)
sonde_stage(analysis sonde_query sonde_finalize)
sonde_stage(export sonde_query PkgConfig::JSON PkgConfig::SQLITE PkgConfig::ZLIB)
sonde_stage(report sonde_analysis sonde_export sonde_symbols)
sonde_stage(request sonde_report)
sonde_stage(viewer sonde_request PkgConfig::HTTP)
include(viewer/page.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cli/*.c)
add_executable(sonde ${sources})
target_compile_definitions(sonde PRIVATE SONDE_VERSION="${PROJECT_VERSION}")
target_link_libraries(sonde sonde_collect sonde_import sonde_viewer)
set_target_properties(sonde PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
file(CREATE_LINK sonde ${PROJECT_BINARY_DIR}/sonde-mpi SYMBOLIC)
install(TARGETS sonde DESTINATION bin)
install(FILES ${PROJECT_BINARY_DIR}/sonde-mpi DESTINATION bin)

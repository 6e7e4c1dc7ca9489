# What is installed beside the programs, and the packages that cpack makes of it all.

add_executable(sonde-describe describe.c man_page.c shell_tables.c vtune_tables.c)
target_compile_definitions(sonde-describe PRIVATE SONDE_VERSION="${PROJECT_VERSION}")
target_link_libraries(sonde-describe sonde_request)

set(here ${CMAKE_CURRENT_SOURCE_DIR})
add_custom_command(OUTPUT sonde.1.gz sonde.bash sonde.zsh
  COMMAND sonde-describe man >sonde.1
  COMMAND gzip -9nf sonde.1
  COMMAND sonde-describe tables >tables.sh
  COMMAND cat tables.sh ${here}/complete.sh ${here}/complete.bash >sonde.bash
  COMMAND cat ${here}/compdef.zsh tables.sh ${here}/complete.sh ${here}/complete.zsh >sonde.zsh
  DEPENDS sonde-describe complete.sh complete.bash compdef.zsh complete.zsh)
add_custom_target(sonde-descriptions ALL DEPENDS sonde.1.gz sonde.bash sonde.zsh)

set(made ${CMAKE_CURRENT_BINARY_DIR})
install(FILES ${made}/sonde.1.gz DESTINATION share/man/man1)
install(FILES ${made}/sonde.1.gz DESTINATION share/man/man1 RENAME sonde-mpi.1.gz)
install(FILES ${made}/sonde.bash DESTINATION share/bash-completion/completions RENAME sonde)
install(FILES ${made}/sonde.bash DESTINATION share/bash-completion/completions RENAME sonde-mpi)
install(FILES ${made}/sonde.zsh DESTINATION share/zsh/vendor-completions RENAME _sonde)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md
        DESTINATION share/doc/sonde)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/sonde)

# A package has every agent, and the notices of what went into those. cross/build gives both.
if(NOT SONDE_AGENTS)
  return()
endif()
set(notices share/doc/sonde/notices)
list(GET SONDE_AGENTS 0 any_agent)
install(FILES notices.md DESTINATION ${notices} RENAME README.md)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/build/cross/musl-${any_agent}/notices/
        DESTINATION ${notices})

# dpkg-shlibdeps does not see the libraries that are loaded on demand.
get_property(sonames GLOBAL PROPERTY SONDE_ON_DEMAND)
foreach(soname ${sonames})
  execute_process(COMMAND dpkg -S */${CMAKE_LIBRARY_ARCHITECTURE}/${soname} OUTPUT_VARIABLE owner)
  string(REGEX MATCH "^[^:]+" owner "${owner}")
  list(APPEND owners ${owner})
endforeach()
list(JOIN owners ", " CPACK_DEBIAN_PACKAGE_DEPENDS)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The sonde project")
set(CPACK_PACKAGE_FILE_NAME sonde-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "profiler for Linux boards and other remote machines")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "It copies a small agent to the target over SSH, and unwinds and names\nthe samples on the host.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# For ProxyJump, and for -debuginfod, which loads its library only then.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "openssh-client, libdebuginfod1")
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)

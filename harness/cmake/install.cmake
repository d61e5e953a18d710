# What `cmake --install` installs, and the packages that ci/package makes of it.

include(GNUInstallDirs)
set(CRASHRATE_ZSH_COMPLETION_DIR ${CMAKE_INSTALL_DATADIR}/zsh/site-functions
    CACHE STRING "Where zsh's completion is installed, under the prefix")

# Installs, as FILE in DESTINATION, what `crashrate manual` prints given the remaining arguments.
function(crashrate_install_manual name file destination)
  set(output ${PROJECT_BINARY_DIR}/manual.${name})
  add_custom_command(OUTPUT ${output} COMMAND crashrate manual ${ARGN} > ${output} DEPENDS crashrate VERBATIM)
  add_custom_target(crashrate_manual_${name} ALL DEPENDS ${output})
  install(FILES ${output} DESTINATION ${destination} RENAME ${file})
endfunction()

install(TARGETS crashrate)
install(PROGRAMS ci/nightly TYPE BIN RENAME crashrate-nightly OPTIONAL)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
# These are for reading and copying: the program runs the ones that it embeds.
install(DIRECTORY cases repros DESTINATION ${CMAKE_INSTALL_DATADIR}/crashrate
        PATTERN CMakeLists.txt EXCLUDE PATTERN __pycache__ EXCLUDE PATTERN ".*" EXCLUDE)
crashrate_install_manual(roff crashrate.1 ${CMAKE_INSTALL_MANDIR}/man1)
crashrate_install_manual(bash crashrate ${CMAKE_INSTALL_DATADIR}/bash-completion/completions --completion bash)
crashrate_install_manual(zsh _crashrate ${CRASHRATE_ZSH_COMPLETION_DIR} --completion zsh)

# A package holds no libraries, so only a program that needs none is packed.
if(NOT CRASHRATE_STATIC)
  return()
endif()

include(harness/cmake/notices.cmake)
install(FILES ${notices} TYPE DOC)

if(SKBUILD)
  set(in_wheel COMPONENT wheel EXCLUDE_FROM_ALL)
  install(TARGETS crashrate DESTINATION ${SKBUILD_SCRIPTS_DIR} ${in_wheel})
  install(PROGRAMS ci/nightly DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME crashrate-nightly ${in_wheel})
  install(FILES harness/python/pytest_crashrate.py harness/python/crashrate_tests.py DESTINATION . ${in_wheel})
  install(FILES ${notices} DESTINATION ${SKBUILD_METADATA_DIR}/licenses ${in_wheel})
endif()

execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE glibc)
string(REGEX MATCH "[0-9.]+" glibc "${glibc}")
if(CMAKE_CXX_LINKER_LAUNCHER MATCHES "link-for-glibc-([0-9.]+)$")
  set(glibc ${CMAKE_MATCH_1})
endif()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME crashrate-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "crashrate maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "measure how often a program crashes, and where")
set(CPACK_PACKAGE_DESCRIPTION
    "crashrate runs a program many times in isolated processes and gives its
crash rate with bounds, the stacks of its crashes, and the libraries that
clashed. It ships repros of crashes in torch, cuDNN and cuFFT.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= ${glibc})")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "bubblewrap, g++, python3")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "python3-venv")
include(CPack)

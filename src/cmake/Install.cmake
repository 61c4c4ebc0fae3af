include(GNUInstallDirs)

# A cross build cannot run its own program, and takes these files from a native one.
set(GPUPROBE_GENERATOR gpuprobe CACHE STRING "The gpuprobe that prints the man page and the completions")

function(install_generated what name destination)
  set(file ${PROJECT_BINARY_DIR}/generated/${name})
  add_custom_command(OUTPUT ${file} DEPENDS gpuprobe
    COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/generated
    COMMAND ${GPUPROBE_GENERATOR} generate ${what} > ${file})
  add_custom_target(generated_${what} ALL DEPENDS ${file})
  install(FILES ${file} DESTINATION ${destination})
endfunction()

install(TARGETS gpuprobe)
install_generated(man gpuprobe.1 ${CMAKE_INSTALL_MANDIR}/man1)
install_generated(bash gpuprobe ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install_generated(zsh _gpuprobe ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
install_generated(fish gpuprobe.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
install(FILES README.md LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

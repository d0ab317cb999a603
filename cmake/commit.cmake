# A script, run in the repository's root, that writes the commit into the header OUTPUT.
set(commit "$Format:%h$") # git archive fills this in.
if(commit MATCHES "Format")
  execute_process(COMMAND git --git-dir=.git describe --always --dirty --exclude=*
                  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(commit STREQUAL "")
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "#define OCTAVO_COMMIT \"${commit}\"\n")

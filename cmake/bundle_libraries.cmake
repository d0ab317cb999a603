# A script for the wheel's installation. It copies the libraries that `program` needs, each under
# the name by which it is loaded, since a wheel holds no links. Debian's notices of their licences
# go with them.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\\+\\+|mpi)\\.so")
file(MAKE_DIRECTORY ${CMAKE_INSTALL_PREFIX}/lib ${CMAKE_INSTALL_PREFIX}/share/licenses)
foreach(library ${libraries})
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} file)
  file(COPY_FILE ${file} ${CMAKE_INSTALL_PREFIX}/lib/${name})

  cmake_path(GET file FILENAME full_name)
  execute_process(COMMAND dpkg-query --search */x86_64-linux-gnu/${full_name} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  if(EXISTS /usr/share/doc/${package}/copyright)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${CMAKE_INSTALL_PREFIX}/share/licenses/${package})
  endif()
endforeach()

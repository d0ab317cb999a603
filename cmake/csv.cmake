# Sets CSV_LIBRARY. conda-forge has no libcsv, so where it is missing its one file is fetched.
find_library(CSV_LIBRARY csv)
find_file(CSV_HEADER csv.h)
if(CSV_LIBRARY AND CSV_HEADER)
  return()
endif()

include(FetchContent)
FetchContent_Declare(libcsv
  URL http://deb.debian.org/debian/pool/main/libc/libcsv/libcsv_3.0.3+dfsg.orig.tar.gz
  URL_HASH SHA256=06fddfaca720a4be7603bad63eb1833bca5b6c5a69b42b1c518a02cda2a73aef)
FetchContent_MakeAvailable(libcsv)
add_library(csv SHARED ${libcsv_SOURCE_DIR}/libcsv.c)
target_include_directories(csv SYSTEM PUBLIC ${libcsv_SOURCE_DIR})
target_compile_options(csv PRIVATE -w)
set_target_properties(csv PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# It is under the LGPL, so it stays a library that users can replace.
install(TARGETS csv LIBRARY DESTINATION lib COMPONENT octavo)
set(CSV_LIBRARY csv)

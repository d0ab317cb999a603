# What the wheel holds beside the Python package, under site-packages/octavo: the program, the
# libraries that it needs but for the C and C++ runtimes and MPI, and any GPU backend.
if(NOT MPI_CXX_LIBRARIES MATCHES "libmpi\\.so" OR MPI_CXX_LIBRARIES MATCHES mpich)
  message(FATAL_ERROR "The wheel runs on Open MPI, so it must be built against that. Install libopenmpi-dev.")
endif()

# pip puts Open MPI into the folder `lib` that holds site-packages. Unlike a RUNPATH, an RPATH also
# applies to the libraries' own libraries.
set_target_properties(octavo PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../../../..")
target_link_options(octavo PRIVATE LINKER:--disable-new-dtags)
install(TARGETS octavo RUNTIME DESTINATION bin)

if(OCTAVO_HAS_CUDA)
  set(nvidia_folders cu${CUDAToolkit_VERSION_MAJOR} cudnn nccl)
  list(TRANSFORM nvidia_folders REPLACE "(.+)" "$ORIGIN/../../nvidia/\\1/lib")
  set_target_properties(octavo_cuda PROPERTIES INSTALL_RPATH "${nvidia_folders}")
  target_link_options(octavo_cuda PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS octavo_cuda LIBRARY DESTINATION lib)
endif()

install(CODE "set(program $<TARGET_FILE:octavo>)")
install(SCRIPT cmake/bundle_libraries.cmake)
install(DIRECTORY include/ DESTINATION include)
install(DIRECTORY configs docs examples deploy DESTINATION share PATTERN __pycache__ EXCLUDE)
install(FILES README.md CHANGELOG.md proto/job.schema.json DESTINATION share)

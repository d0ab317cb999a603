# What `cmake --install` and `cpack` lay out. The tree can be moved: the program finds the GPU
# backend at ../lib, so that folder's name is fixed.
include(CMakePackageConfigHelpers)

set_target_properties(octavo PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS octavo COMPONENT octavo)
if(OCTAVO_HAS_CUDA)
  set_target_properties(octavo_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS octavo_cuda LIBRARY DESTINATION lib COMPONENT cuda)
endif()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME octavo)
install(DIRECTORY include/ DESTINATION include)
install(DIRECTORY configs docs examples deploy DESTINATION share/doc/octavo PATTERN __pycache__ EXCLUDE)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/octavo)
install(FILES proto/job.schema.json DESTINATION share/octavo)
install(FILES cli/completion/octavo.bash DESTINATION share/bash-completion/completions RENAME octavo)
install(FILES cli/completion/octavo.zsh DESTINATION share/zsh/vendor-completions RENAME _octavo)
install(FILES cli/completion/octavo.fish DESTINATION share/fish/vendor_completions.d)

# For plug-ins: find_package(octavo) gives the target octavo::plugin.
add_library(plugin INTERFACE)
install(TARGETS plugin EXPORT octavo INCLUDES DESTINATION include)
install(EXPORT octavo NAMESPACE octavo:: FILE octavo-config.cmake DESTINATION share/cmake/octavo)
write_basic_package_version_file(octavo-config-version.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/octavo-config-version.cmake DESTINATION share/cmake/octavo)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME octavo-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The octavo authors")
set(CPACK_PACKAGE_DESCRIPTION "It trains neural networks for 8-bit deployment, and exports them for
LiteRT, the Coral Edge TPU, ONNX Runtime and TensorRT.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_OCTAVO_PACKAGE_NAME octavo)
# Without the GPU backend there is one component, and CPack then reads no setting that names it.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
if(MPI_CXX_LIBRARIES MATCHES mpich)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS mpich)
else()
  set(CPACK_DEBIAN_PACKAGE_DEPENDS openmpi-bin)
endif()
# NVIDIA's libraries come from many places, so no package is asked for. `octavo doctor` checks them.
set(CPACK_DEBIAN_CUDA_PACKAGE_SHLIBDEPS OFF)
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "octavo (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_CUDA_DESCRIPTION "The GPU backend. It needs cuBLAS, cuDNN 9, NVRTC and NCCL for CUDA ${CUDAToolkit_VERSION_MAJOR}.")
include(CPack)

# Each source folder is one library. Its include path holds a link to that folder alone, so an
# include of a folder that it does not use fails to compile.

# Makes every generated header, and compiles nothing.
add_custom_target(octavo_headers)

# Without a target of its own, a generated header would wait for the libraries that its user links.
function(octavo_generate_for library name)
  add_custom_target(generate_${name} DEPENDS ${ARGN})
  add_dependencies(${library} generate_${name})
  add_dependencies(octavo_headers generate_${name})
endfunction()

function(octavo_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LIBRARIES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/(main\\.cc|kernels/cuda/.*)$")
  list(TRANSFORM arg_USES PREPEND octavo_)
  set(root ${PROJECT_BINARY_DIR}/folders/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${name} ${root}/${name} SYMBOLIC)
  add_library(octavo_${name} STATIC ${sources})
  # Each file would take ten seconds to read the libraries' headers, so many are compiled as one.
  # Names in anonymous namespaces must therefore differ within a folder.
  set_target_properties(octavo_${name} PROPERTIES UNITY_BUILD ${OCTAVO_UNITY} UNITY_BUILD_BATCH_SIZE 40)
  target_include_directories(octavo_${name} PUBLIC ${root})
  target_link_libraries(octavo_${name} PUBLIC ${arg_USES} ${arg_LIBRARIES})
endfunction()

# The library of proto/<name>.proto, included as "proto/<name>.pb.h".
function(octavo_protos)
  set(root ${PROJECT_BINARY_DIR}/generated/proto)
  file(MAKE_DIRECTORY ${root}/proto)
  list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/proto/\\1.proto" OUTPUT_VARIABLE protos)
  list(TRANSFORM ARGN REPLACE "(.+)" "${root}/proto/\\1.pb.cc" OUTPUT_VARIABLE sources)
  list(TRANSFORM ARGN REPLACE "(.+)" "${root}/proto/\\1.pb.h" OUTPUT_VARIABLE headers)
  add_custom_command(
    OUTPUT ${sources} ${headers}
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --cpp_out ${root}/proto ${protos}
    DEPENDS ${protos})
  add_library(octavo_proto STATIC ${sources})
  octavo_generate_for(octavo_proto protos ${headers})
  target_compile_options(octavo_proto PRIVATE -O1 -w)
  target_include_directories(octavo_proto SYSTEM PUBLIC ${root})
  target_link_libraries(octavo_proto PUBLIC protobuf::libprotobuf)
endfunction()

# Lets a folder include "<name>_generated.h", made from its <name>/<name>.fbs.
function(octavo_flatbuffer folder name)
  set(root ${PROJECT_BINARY_DIR}/generated/${folder})
  set(schema ${PROJECT_SOURCE_DIR}/${folder}/${name}/${name}.fbs)
  add_custom_command(
    OUTPUT ${root}/${name}_generated.h
    COMMAND ${FLATC} --cpp --scoped-enums -o ${root} ${schema}
    DEPENDS ${schema})
  octavo_generate_for(octavo_${folder} ${name} ${root}/${name}_generated.h)
  target_include_directories(octavo_${folder} SYSTEM PRIVATE ${root})
endfunction()

# Lets a folder include the messages of another project's .proto file, as "<its name>.pb.h".
function(octavo_outside_proto folder proto)
  cmake_path(GET proto STEM name)
  cmake_path(GET proto PARENT_PATH home)
  set(root ${PROJECT_BINARY_DIR}/generated/${folder})
  file(MAKE_DIRECTORY ${root})
  add_custom_command(
    OUTPUT ${root}/${name}.pb.cc ${root}/${name}.pb.h
    COMMAND protobuf::protoc -I ${home} --cpp_out ${root} ${proto}
    DEPENDS ${proto})
  set_source_files_properties(${root}/${name}.pb.cc PROPERTIES COMPILE_OPTIONS "-O1;-w")
  target_sources(octavo_${folder} PRIVATE ${root}/${name}.pb.cc)
  octavo_generate_for(octavo_${folder} ${name} ${root}/${name}.pb.h)
  target_include_directories(octavo_${folder} SYSTEM PRIVATE ${root})
endfunction()

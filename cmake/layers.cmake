# How Muster's own targets are declared. The build folder has the shape of an installation: bin/, lib/ and share/.
# So the product is built with its installed search paths. CMake would pad others with an empty entry, which the loader
# takes for the working directory.

include(${CMAKE_CURRENT_LIST_DIR}/muster-plugin.cmake)

add_custom_target(muster_product)   # the command, with all that it loads
add_custom_target(muster_demo)      # the command, with all that `muster demo` loads
add_custom_target(muster_generated) # the sources that protoc writes

# muster_copy(FOLDER DESTINATION) copies a folder of this directory into the build folder, and installs it.
function(muster_copy folder destination)
  cmake_path(SET from NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${from} ${from}/*)
  foreach(file IN LISTS files)
    configure_file(${from}/${file} ${PROJECT_BINARY_DIR}/${destination}/${file} COPYONLY)
  endforeach()
  install(DIRECTORY ${from}/ DESTINATION ${destination})
endfunction()

# muster_layer(NAME STATIC|SHARED [SOURCE...]) makes the library muster_NAME from the folder NAME, or from this one if
# that is its name: by default from all of its sources. Its headers are included as "NAME/header.hpp", through an
# include folder that holds nothing else, so a layer can see only the layers that it links.
function(muster_layer name type)
  set(folder ${CMAKE_CURRENT_SOURCE_DIR}/${name})
  if(NOT IS_DIRECTORY ${folder})
    set(folder ${CMAKE_CURRENT_SOURCE_DIR})
  endif()
  set(headers ${PROJECT_BINARY_DIR}/layers/${name})
  set(generated ${PROJECT_BINARY_DIR}/proto/${name})
  file(MAKE_DIRECTORY ${headers} ${generated})
  file(CREATE_LINK ${folder} ${headers}/${name} SYMBOLIC)

  add_library(muster_${name} ${type})
  # The layers also go into the shared library of the test kit for controllers. No function of theirs is ever replaced.
  set_target_properties(muster_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(muster_${name} PRIVATE -fno-semantic-interposition)
  target_include_directories(muster_${name} PUBLIC ${headers})
  target_include_directories(muster_${name} SYSTEM PUBLIC ${generated})
  set(sources ${ARGN})
  if(NOT sources)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*.cpp ${folder}/*.proto)
  endif()
  foreach(source IN LISTS sources)
    if(source MATCHES "^(.*)\\.proto$")
      set(stem ${generated}/${name}/${CMAKE_MATCH_1})
      string(MAKE_C_IDENTIFIER muster_${name}_${source} generator)
      add_custom_command(
        OUTPUT ${stem}.pb.cc ${stem}.pb.h
        COMMAND protobuf::protoc -I ${headers} -I ${PROJECT_BINARY_DIR}/layers/core --cpp_out ${generated} ${name}/${source}
        DEPENDS ${folder}/${source}
        VERBATIM)
      add_custom_target(${generator} DEPENDS ${stem}.pb.h)
      add_dependencies(muster_generated ${generator})
      add_dependencies(muster_${name} ${generator})
      target_sources(muster_${name} PRIVATE ${stem}.pb.cc)
      set_property(SOURCE ${stem}.pb.cc PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
    else()
      target_sources(muster_${name} PRIVATE ${folder}/${source})
    endif()
  endforeach()
endfunction()

# muster_without_arithmetic(TARGET...) marks code that spends its time waiting for disks and sockets. It gains little
# from the higher levels of optimization, and compiles in three quarters of the time without them.
function(muster_without_arithmetic)
  if(CMAKE_CXX_FLAGS_RELEASE MATCHES -O3)
    foreach(target IN LISTS ARGN)
      target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
    endforeach()
  endif()
endfunction()

# muster_loadable(TARGET NAME FOLDER SOURCE...) makes the plugin FOLDER/NAME.so, as part of the product.
function(muster_loadable target name folder)
  muster_add_plugin(${target} OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder} ${ARGN})
  cmake_path(SET library NORMALIZE /lib)
  cmake_path(RELATIVE_PATH library BASE_DIRECTORY /${folder})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} INSTALL_RPATH $ORIGIN/${library} BUILD_WITH_INSTALL_RPATH ON)
  add_dependencies(muster_product ${target})
  install(TARGETS ${target} DESTINATION ${folder})
endfunction()

# muster_module(NAME [ON_DEMAND] SOURCE...) makes a built-in plugin. Like a user's, it sees only the public headers.
# An ON_DEMAND module loads when a job names a type that begins with "NAME.".
function(muster_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg ON_DEMAND "" "")
  set(folder lib/muster)
  if(arg_ON_DEMAND)
    string(APPEND folder /on-demand)
  endif()
  muster_loadable(muster_${name} ${name} ${folder} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(muster_${name} PRIVATE fmt::fmt)
endfunction()

# The examples, as `muster job new` copies them: those with a plugin come with it built.
file(GLOB job_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */job.yml)
foreach(job_file IN LISTS job_files)
  cmake_path(GET job_file PARENT_PATH job)
  muster_copy(${job} share/muster/jobs/${job})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${job}/plugin.cpp)
    file(STRINGS ${job}/CMakeLists.txt project REGEX "^project")
    string(REGEX MATCH "VERSION [0-9.]+" version ${project})
    separate_arguments(version)
    muster_loadable(muster_example_${job} ${job} share/muster/jobs/${job}/plugins ${job}/plugin.cpp ${version})
  endif()
endforeach()

# The scripts that make their data lie apart, since in a job folder they would be job code.
muster_copy(data share/muster/example-data)

cmake_minimum_required(VERSION 3.25)
project(census CXX)

find_package(muster REQUIRED)
muster_add_plugin(census OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} plugin.cpp)

cmake_minimum_required(VERSION 3.25)
project(custom-filter VERSION 1.0.0 LANGUAGES CXX)

find_package(muster REQUIRED)
muster_add_plugin(custom-filter OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/plugins plugin.cpp)

cmake_minimum_required(VERSION 3.25)
project(custom-executor VERSION 1.0.0 LANGUAGES CXX)

find_package(muster REQUIRED)
muster_add_plugin(custom-executor OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/plugins plugin.cpp)

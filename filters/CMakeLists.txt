muster_module(filters clip.cpp exclude.cpp plugin.cpp)

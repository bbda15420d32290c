muster_module(filters attacks.cpp clip.cpp exclude.cpp plugin.cpp privacy.cpp)

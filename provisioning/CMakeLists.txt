muster_layer(provisioning STATIC authority.cpp kit_file.cpp project.cpp provision.cpp renewal.cpp)
target_link_libraries(muster_provisioning PUBLIC muster_wire)

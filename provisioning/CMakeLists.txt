muster_layer(provisioning STATIC authority.cpp project.cpp provision.cpp)
target_link_libraries(muster_provisioning PUBLIC muster_wire)

# find_package(tilecast) gives tilecast::tilecast, tilecast::command if it was installed, and tilecast_add_bundle.
include("${CMAKE_CURRENT_LIST_DIR}/Targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/AddBundle.cmake")

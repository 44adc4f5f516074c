# The ROS wheels lack map_msgs. The same name and fields give the same type hash, so this talks to any other ROS node.
cmake_minimum_required(VERSION 3.21)
project(map_msgs C CXX)

include(../wheel_includes.cmake)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME} msg/OccupancyGridUpdate.msg DEPENDENCIES std_msgs)
ament_package()

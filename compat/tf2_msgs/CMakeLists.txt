# The ROS wheels lack tf2_msgs. The same name and field give the same type hash, so this talks to any other ROS node.
cmake_minimum_required(VERSION 3.21)
project(tf2_msgs C CXX)

include(../wheel_includes.cmake)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME} msg/TFMessage.msg DEPENDENCIES geometry_msgs)
ament_package()

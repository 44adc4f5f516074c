cmake_minimum_required(VERSION 3.21)
project(freeocc_ros C CXX)

include(compat/wheel_includes.cmake)
find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB interfaces RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS msg/*.msg srv/*.srv)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES builtin_interfaces geometry_msgs sensor_msgs std_msgs)

option(INSTALL_MODULES "Install the Python modules and the freeocc command. Under pip, setuptools does that." ON)
if(INSTALL_MODULES)
  # rosidl owns the package and its top-level __init__.py, so our modules go beside it.
  install(DIRECTORY ${PROJECT_NAME} DESTINATION "${PYTHON_INSTALL_DIR}"
    PATTERN __pycache__ EXCLUDE
    REGEX "/${PROJECT_NAME}/__init__\\.py$" EXCLUDE)
  install(PROGRAMS scripts/freeocc DESTINATION bin)
endif()

foreach(stage slam gaussian semantic occupancy query)
  install(PROGRAMS scripts/node DESTINATION lib/${PROJECT_NAME} RENAME ${stage}_node)
endforeach()
install(DIRECTORY launch config DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)

ament_export_dependencies(rosidl_default_runtime)
ament_package()

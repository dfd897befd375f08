cmake_minimum_required(VERSION 3.18)
project(greenline LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

# Each bind_NAME.cpp becomes the module greenline.native.NAME.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
file(GLOB bindings CONFIGURE_DEPENDS bind_*.cpp)
list(REMOVE_ITEM sources ${bindings})
add_library(core STATIC ${sources})
set_target_properties(core PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

foreach(binding ${bindings})
  string(REGEX REPLACE ".*bind_(.*)\\.cpp$" "\\1" name ${binding})
  pybind11_add_module(${name} NO_EXTRAS ${binding})
  target_link_libraries(${name} PRIVATE core)
  install(TARGETS ${name} DESTINATION greenline/native)
endforeach()

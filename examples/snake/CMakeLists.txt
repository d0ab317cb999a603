# Builds the plug-in against an installed octavo.
cmake_minimum_required(VERSION 3.16)
project(snake LANGUAGES C)

find_package(octavo 0.1 REQUIRED)
add_library(snake MODULE snake.c)
target_link_libraries(snake PRIVATE octavo::plugin m)

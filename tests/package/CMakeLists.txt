# A project that uses safednn: from an installed package, or from SAFEDNN_GIT_URL if that is set.
# scripts/test-package builds a copy of it outside the checkout.

cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(SAFEDNN_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(safednn GIT_REPOSITORY "${SAFEDNN_GIT_URL}" GIT_TAG "${SAFEDNN_GIT_TAG}")
  FetchContent_MakeAvailable(safednn)
else()
  find_package(safednn 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE safednn::compiled)
add_executable(header_only_consumer main.cpp)
target_link_libraries(header_only_consumer PRIVATE safednn::safednn)

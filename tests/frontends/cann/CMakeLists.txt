cmake_minimum_required(VERSION 3.14)
project(matmul CXX)
add_executable(matmul matmul.cpp)
target_include_directories(matmul PRIVATE ${ASCEND_PATH}/include)
target_link_libraries(matmul PRIVATE
    ${ASCEND_PATH}/lib64/libascendcl.so
    ${ASCEND_PATH}/lib64/libnnopbase.so
    ${ASCEND_PATH}/lib64/libopapi.so)

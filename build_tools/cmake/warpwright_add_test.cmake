# warpwright_add_test(NAME <name> COMMAND <target or program> [<argument>...]
#                     [OPTIONS <option of warpwright emulate>...] [WORKING_DIRECTORY <folder>])
#
# Adds a test that runs on the emulator. A target is linked to the shared CUDA runtime.
function(warpwright_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "NAME;WORKING_DIRECTORY" "COMMAND;OPTIONS")
  if(NOT DEFINED arg_NAME OR NOT DEFINED arg_COMMAND OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: warpwright_add_test(NAME <name> COMMAND <program> [<argument>...] "
                        "[OPTIONS <option>...] [WORKING_DIRECTORY <folder>])")
  endif()
  list(GET arg_COMMAND 0 program)
  if(TARGET ${program})
    set_target_properties(${program} PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
    list(REMOVE_AT arg_COMMAND 0)
    list(PREPEND arg_COMMAND $<TARGET_FILE:${program}>)
  endif()
  if(NOT DEFINED arg_WORKING_DIRECTORY)
    set(arg_WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  endif()
  add_test(NAME ${arg_NAME} COMMAND warpwright::command emulate ${arg_OPTIONS} -- ${arg_COMMAND}
           WORKING_DIRECTORY ${arg_WORKING_DIRECTORY})
endfunction()

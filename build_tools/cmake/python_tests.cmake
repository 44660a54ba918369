# Makes each tests/**/test_*.py a CTest test. They find the build through two variables.

file(GLOB_RECURSE python_tests CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/tests tests/test_*.py)
get_filename_component(python_folder ${WARPWRIGHT_PYTHON} DIRECTORY)
foreach(file IN LISTS python_tests)
  string(REGEX REPLACE "test_([^/]*)\\.py$" "\\1" name ${file})
  add_test(NAME ${name}
           COMMAND ${WARPWRIGHT_PYTHON} -m pytest --quiet -p no:cacheprovider tests/${file}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "WARPWRIGHT=$<TARGET_FILE:warpwright_command>;WARPWRIGHT_BUILD=${PROJECT_BINARY_DIR};WARPWRIGHT_PYTHON=${WARPWRIGHT_PYTHON}"
    # NVIDIA's wheels put nvdisasm and cuobjdump beside Python.
    ENVIRONMENT_MODIFICATION "PATH=path_list_append:${python_folder}"
    # A file whose every test lacks a GPU has not passed.
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
endforeach()

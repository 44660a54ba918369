warpwright_kernel_tests(test_conv)

foreach(operation conv pool)
  set(verify $<TARGET_FILE:warpwright_command> verify ${operation})
  warpwright_emulator_test(${operation}/emulator/variants 8 ${verify} --sample 1)
  warpwright_gpu_test(${operation}/gpu/variants ${verify} --all --jobs 16)
endforeach()
warpwright_emulator_test(conv/emulator/cases 8 test_conv)
warpwright_gpu_test(conv/gpu/cases test_conv)

set(shapes ${PROJECT_SOURCE_DIR}/benchmarks/shapes)
foreach(suite convnets deepbench-conv)
  warpwright_gpu_test(conv/gpu/${suite} $<TARGET_FILE:warpwright_command> verify conv
                      --dtype f32,f16 --shapes ${shapes}/${suite}.csv)
endforeach()
warpwright_gpu_test(pool/gpu/pooling $<TARGET_FILE:warpwright_command> verify pool
                    --dtype f32,f16 --shapes ${shapes}/pooling.csv)

set(WARPWRIGHT_PYTORCH_PYTHON python3 CACHE STRING
    "A Python with PyTorch, to compare convolution with")
set(compare ${WARPWRIGHT_PYTORCH_PYTHON} ${CMAKE_CURRENT_LIST_DIR}/against_pytorch.py
            $<TARGET_FILE:warpwright>)
warpwright_emulator_test(conv/emulator/pytorch 8 ${compare})
set_tests_properties(conv/emulator/pytorch PROPERTIES SKIP_RETURN_CODE 3)
warpwright_gpu_test(conv/gpu/pytorch ${compare})

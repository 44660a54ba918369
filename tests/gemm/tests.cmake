warpwright_kernel_tests(test_gemm)

warpwright_generate(test_epilogues ${PROJECT_BINARY_DIR}/test_epilogues
                    SPEC ${CMAKE_CURRENT_LIST_DIR}/epilogues.toml)
add_dependencies(test_gemm test_epilogues_kernels)

set(verify $<TARGET_FILE:warpwright_command> verify gemm)
foreach(shard 0 1)
  warpwright_emulator_test(gemm/emulator/variants_${shard} 8 ${verify} --sample 6 --shard ${shard}/2)
endforeach()
warpwright_emulator_test(gemm/emulator/cases 8 test_gemm)
foreach(count 78 114)
  warpwright_emulator_test(gemm/emulator/${count}_sms ${count} test_gemm
                           --gtest_filter=*MoreTilesThanSMs/f32:*MoreTilesThanSMs/f16)
endforeach()

warpwright_gpu_test(gemm/gpu/variants ${verify} --all --jobs 16)
warpwright_gpu_test(gemm/gpu/cases test_gemm)
foreach(suite large minibatch ragged)
  warpwright_gpu_test(gemm/gpu/${suite} ${verify} --dtype f32,f32_split,tf32,f16,bf16,e4m3,e5m2,i8
                      --shapes ${PROJECT_SOURCE_DIR}/benchmarks/shapes/${suite}.csv)
endforeach()

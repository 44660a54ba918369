warpwright_kernel_tests(test_load)

set(random $<TARGET_FILE:warpwright_command> verify --random)
warpwright_emulator_test(load/emulator/random 8 ${random} 150)
warpwright_emulator_test(load/emulator/cases 8 test_load)
warpwright_gpu_test(load/gpu/random ${random} 20000 --jobs 16)
warpwright_gpu_test(load/gpu/cases test_load)

extern "C" __global__ void offset(float* x, float by) { x[threadIdx.x] += by; }

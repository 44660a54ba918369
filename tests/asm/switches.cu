// Two switches, one after the other, which ptxas turns into several jump tables.
extern "C" __global__ void switches(float* out, const float* in, const int* codes) {
  float x = in[threadIdx.x];
#pragma unroll
  for (int round = 0; round < 2; ++round) {
    const float y = in[threadIdx.x + 32 * (round + 1)];
    switch (codes[threadIdx.x + round]) {
      case 0:
        x += y;
        break;
      case 1:
        x *= in[1] + y;
        break;
      case 2:
        x = __sinf(x) - y;
        break;
      case 3:
        x -= in[2] * y;
        break;
      case 4:
        x = __expf(y);
        break;
      case 5:
        x = in[3] + y;
        break;
      case 6:
        x = fmaxf(x, y);
        break;
      case 7:
        x = y * y;
        break;
      default:
        __builtin_unreachable();
    }
  }
  out[threadIdx.x] = x;
}

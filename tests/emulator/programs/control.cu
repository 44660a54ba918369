// Programs whose threads diverge, call functions and keep arrays in local or constant memory.
#include <cassert>
#include <cstdint>

namespace {
__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ __noinline__ uint32_t common_divisor(uint32_t a, uint32_t b) {
  while (b != 0) {
    const uint32_t rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}
__device__ __noinline__ int partitions(int sum, int largest) {
  if (sum <= 0 || largest == 1) return sum >= 0 ? 1 : 0;
  return partitions(sum - largest, largest) + partitions(sum, largest - 1);
}
__device__ __noinline__ int descend(int depth) {
  const volatile int kept = depth;
  return depth == 0 ? 0 : descend(depth - 1) + kept;
}
}  // namespace

extern "C" __global__ void recurse_deeply() { assert(descend(200 + threadIdx.x) == 20100); }

extern "C" __global__ void recurse(int* out) {
  out[thread_index()] = partitions(threadIdx.x % 8, 8);
}

extern "C" __global__ void collatz(int* steps) {
  int count = 0;
  for (uint64_t n = thread_index() + 1; n != 1; ++count) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
  steps[thread_index()] = count;
}

extern "C" __global__ void call_function(uint32_t* out, const uint32_t* a, const uint32_t* b) {
  const int i = thread_index();
  out[i] = i % 3 == 0 ? common_divisor(a[i], 360) : common_divisor(a[i], b[i]);
}

extern "C" __global__ void sort_locally(int* rows, int length) {
  int copy[24];
  int* row = rows + thread_index() * length;
  for (int i = 0; i < length; ++i) {
    int place = i;
    for (; place > 0 && copy[place - 1] > row[i]; --place) copy[place] = copy[place - 1];
    copy[place] = row[i];
  }
  for (int i = 0; i < length; ++i) row[i] = copy[i];
}

// A stack-free interpreter, whose switch becomes a jump table.
extern "C" __global__ void interpret(int* out, const uint8_t* code, int length) {
  int value = thread_index();
  for (int i = 0; i < length; ++i) {
    switch ((code[i] + threadIdx.x) % 8) {
      case 0:
        value += 3;
        break;
      case 1:
        value = value * 5 % 1009;
        break;
      case 2:
        value ^= 0x55;
        break;
      case 3:
        value /= 3;
        break;
      case 4:
        value = abs(value - 700);
        break;
      case 5:
        value = __popc(value);
        break;
      case 6:
        value += code[value % length];
        break;
      default:
        value = min(value, 99);
    }
  }
  out[thread_index()] = value;
}

__constant__ int primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};
__device__ int squares[4] = {0, 1, 4, 9};

extern "C" __global__ void look_up(int* out) {
  const int i = thread_index();
  out[i] = primes[i % 8] * squares[i % 4] + primes[7];
}

// Lanes of one warp contend for a lock, which needs independent thread scheduling.
extern "C" __global__ void spin_lock(int* lock, volatile int* total) {
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __threadfence();
  *total = *total + thread_index();
  __threadfence();
  atomicExch(lock, 0);
}

__device__ int* odd_squares[2] = {&squares[1], &squares[3]};

extern "C" __global__ void follow_pointers(int* out) {
  out[thread_index()] = *odd_squares[threadIdx.x % 2];
}

extern "C" __global__ void insist(int limit) { assert(thread_index() < limit); }

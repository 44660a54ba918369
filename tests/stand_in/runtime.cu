// Uses of the runtime API, each chosen by name. Those up to `faults` pass on a GPU too.
#include <cooperative_groups.h>

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

#define EXPECT(condition)                               \
  if (!(condition)) {                                   \
    std::printf("line %d: %s\n", __LINE__, #condition); \
    std::exit(9);                                       \
  }
#define OK(call) EXPECT((call) == cudaSuccess)

__constant__ int gains[4];
__device__ int calls = 10;
__managed__ int total = 100;

__global__ void add(int* values, int amount) {
  values[blockIdx.x * blockDim.x + threadIdx.x] += amount;
}

__global__ void use_variables() { total += gains[1] * ++calls; }

__global__ void print(const char* word) {
  printf("%d %5.2f %s %.2s %llx %c %*d%%\n", -int(threadIdx.x), 1.5F, word, word, 1ULL << 40, 'c',
         3, 7);
}

__global__ void insist(int limit) { assert(threadIdx.x < limit); }

__global__ void use_heap(int* result) {
  int* own = static_cast<int*>(malloc(40));
  static_cast<volatile int*>(own)[9] = threadIdx.x;
  atomicAdd(result, static_cast<volatile int*>(own)[9] + (malloc(1ULL << 40) != nullptr));
  free(own);
}

__global__ void rotate(int* values) {
  if (threadIdx.x == 0) values[blockIdx.x] = blockIdx.x;
  cooperative_groups::this_grid().sync();
  if (threadIdx.x == 0) values[gridDim.x + blockIdx.x] = values[(blockIdx.x + 1) % gridDim.x];
}

// Both results depend on the order in which blocks run.
__global__ void jostle(float* sum, unsigned* hash) {
  float value = blockIdx.x + 0.1F * threadIdx.x;
  for (int i = 0; i < 50 + blockIdx.x % 7 * 20; ++i) value = value * 0.99F + 1;
  atomicAdd(sum, value);
  if (threadIdx.x == 0) *hash = *hash * 31 + blockIdx.x;
}

int* zeros(size_t count) {
  int* values = nullptr;
  OK(cudaMalloc(&values, count * sizeof(int)));
  OK(cudaMemset(values, 0, count * sizeof(int)));
  return values;
}

int read(const int* value) {
  int result = 0;
  OK(cudaMemcpy(&result, value, sizeof result, cudaMemcpyDeviceToHost));
  return result;
}

void symbols() {
  const int gain = 3;
  OK(cudaMemcpyToSymbol(gains, &gain, sizeof gain, sizeof gain));
  total += 1;
  use_variables<<<1, 1>>>();
  int* address = nullptr;
  OK(cudaGetSymbolAddress(reinterpret_cast<void**>(&address), calls));
  EXPECT(read(address) == 11 && total == 134);
  EXPECT(cudaMemcpyToSymbol(calls, &gain, 8) == cudaErrorInvalidValue);
  EXPECT(cudaGetLastError() == cudaErrorInvalidValue && cudaGetLastError() == cudaSuccess);
  OK(cudaDeviceReset());
  int count = 0;
  OK(cudaMemcpyFromSymbol(&count, calls, sizeof count));
  EXPECT(count == 10);
}

void host_memory() {
  int *managed = nullptr, *pinned = nullptr;
  std::vector<int> registered(32, 3);
  OK(cudaMallocManaged(&managed, 128));
  OK(cudaMallocHost(&pinned, 128));
  OK(cudaHostRegister(registered.data(), 128, cudaHostRegisterMapped));
  OK(cudaMemcpy(managed, registered.data(), 128, cudaMemcpyDefault));
  OK(cudaMemcpy(pinned, managed, 128, cudaMemcpyDeviceToHost));
  for (int* values : {managed, pinned, registered.data()}) {
    ++values[31];
    add<<<1, 32>>>(values, 5);
    OK(cudaDeviceSynchronize());
    EXPECT(values[0] == 8 && values[31] == 9);
  }
  const auto type_of = [](const void* pointer) {
    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, pointer));
    return attributes.type;
  };
  EXPECT(type_of(managed + 1) == cudaMemoryTypeManaged && type_of(pinned) == cudaMemoryTypeHost);
  EXPECT(type_of(zeros(1)) == cudaMemoryTypeDevice &&
         type_of(&pinned) == cudaMemoryTypeUnregistered);
  EXPECT(cudaFree(pinned) == cudaErrorInvalidValue);
  EXPECT(cudaMalloc(static_cast<void**>(nullptr), 4) == cudaErrorInvalidValue);
  OK(cudaFree(managed));
  OK(cudaFreeHost(pinned));
  OK(cudaHostUnregister(registered.data()));
}

void pitched_memory() {
  char *rows = nullptr, text[] = "abcdef", result[] = "........";
  size_t pitch = 0;
  OK(cudaMallocPitch(&rows, &pitch, 4, 2));
  OK(cudaMemset2D(rows, pitch, '-', 4, 2));
  OK(cudaMemcpy2D(rows + 1, pitch, text, 3, 2, 2, cudaMemcpyHostToDevice));
  OK(cudaMemcpy2D(result, 4, rows, pitch, 4, 2, cudaMemcpyDeviceToHost));
  EXPECT(std::string(result) == "-ab--de-");
}

void streams() {
  std::vector<std::thread> threads;
  for (int amount = 1; amount <= 3; ++amount) {
    threads.emplace_back([amount] {
      int *values = nullptr, seen = 0;
      cudaEvent_t start, end;
      OK(cudaEventCreate(&start));
      OK(cudaEventCreate(&end));
      const cudaStream_t stream = cudaStreamPerThread;
      OK(cudaMallocAsync(&values, 128, stream));
      OK(cudaMemsetAsync(values, 0, 128, stream));
      OK(cudaEventRecord(start, stream));
      add<<<1, 32, 0, stream>>>(values, amount);
      OK(cudaEventRecord(end, stream));
      OK(cudaMemcpyAsync(&seen, values, 4, cudaMemcpyDeviceToHost, stream));
      OK(cudaLaunchHostFunc(
          stream, [](void* value) { *static_cast<int*>(value) *= 10; }, &seen));
      OK(cudaFreeAsync(values, stream));
      OK(cudaStreamSynchronize(stream));
      float milliseconds = 0;
      OK(cudaEventElapsedTime(&milliseconds, start, end));
      EXPECT(seen == 10 * amount && milliseconds > 0);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

void captured_graph() {
  int* values = zeros(64);
  cudaStream_t first, second;
  cudaEvent_t event;
  OK(cudaStreamCreate(&first));
  OK(cudaStreamCreate(&second));
  OK(cudaEventCreate(&event));
  cudaGraph_t graph;
  const auto capture = [&](int amount, bool joins) {
    OK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
    add<<<1, 32, 0, first>>>(values, amount);
    OK(cudaEventRecord(event, first));
    OK(cudaStreamWaitEvent(second, event));
    add<<<2, 32, 0, second>>>(values, 100);
    OK(cudaEventRecord(event, second));
    if (joins) OK(cudaStreamWaitEvent(first, event));
    return cudaStreamEndCapture(first, &graph);
  };
  OK(capture(1, true));
  EXPECT(read(values) == 0);
  cudaGraphExec_t executable;
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphLaunch(executable, first));
  OK(capture(2, true));
  cudaGraphExecUpdateResultInfo outcome;
  OK(cudaGraphExecUpdate(executable, graph, &outcome));
  OK(cudaGraphLaunch(executable, first));
  EXPECT(read(values) == 203 && read(values + 32) == 200);
  EXPECT(capture(1, false) == cudaErrorStreamCaptureUnjoined);
}

// The nodes are added in the opposite order to that in which they must run.
void built_graph() {
  int *values = zeros(32), *result = nullptr, amount = 5;
  OK(cudaMallocHost(&result, 4));
  cudaGraph_t graph;
  cudaGraphNode_t nodes[3];
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddMemcpyNode1D(&nodes[2], graph, nullptr, 0, result, values, 4,
                              cudaMemcpyDeviceToHost));
  void* arguments[] = {&values, &amount};
  const cudaKernelNodeParams kernel{reinterpret_cast<void*>(add), 1, 32, 0, arguments};
  OK(cudaGraphAddKernelNode(&nodes[1], graph, nullptr, 0, &kernel));
  const cudaMemsetParams fill{values, 0, 1000, 4, 32, 1};
  OK(cudaGraphAddMemsetNode(&nodes[0], graph, nullptr, 0, &fill));
  OK(cudaGraphAddDependencies(graph, nodes, nodes + 1, nullptr, 2));
  cudaGraphExec_t executable;
  OK(cudaGraphInstantiate(&executable, graph));
  for (const int expected : {1005, 1006}) {
    OK(cudaGraphLaunch(executable, nullptr));
    OK(cudaDeviceSynchronize());
    EXPECT(*result == expected);
    ++amount;
    OK(cudaGraphExecKernelNodeSetParams(executable, nodes[1], &kernel));
  }
}

void cooperative() {
  int per_sm = 0, sm_count = 0;
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_sm, rotate, 256, 0));
  OK(cudaDeviceGetAttribute(&sm_count, cudaDevAttrMultiProcessorCount, 0));
  const int blocks = per_sm * sm_count;
  int* values = zeros(2 * blocks);
  void* arguments[] = {&values};
  OK(cudaLaunchCooperativeKernel(rotate, blocks, 256, arguments));
  for (int i = 0; i < blocks; ++i) EXPECT(read(values + blocks + i) == (i + 1) % blocks);
  EXPECT(cudaLaunchCooperativeKernel(rotate, blocks + 1, 256, arguments) ==
         cudaErrorCooperativeLaunchTooLarge);
}

void heap() {
  int* sum = zeros(1);
  use_heap<<<2, 32>>>(sum);
  EXPECT(read(sum) == 31 * 32);
}

void printing() {
  char* word = nullptr;
  OK(cudaMalloc(&word, 5));
  OK(cudaMemcpy(word, "warp", 5, cudaMemcpyHostToDevice));
  print<<<1, 2>>>(word);
  std::puts("launched");
  OK(cudaDeviceSynchronize());
  std::puts("waited");
}

void assertion() {
  insist<<<1, 4>>>(3);
  EXPECT(cudaDeviceSynchronize() == cudaErrorAssert);
  void* more = nullptr;
  EXPECT(cudaMalloc(&more, 4) == cudaErrorAssert);
}

void order() {
  int* results = zeros(2);
  jostle<<<300, 64>>>(reinterpret_cast<float*>(results), reinterpret_cast<unsigned*>(results + 1));
  std::printf("%x %x\n", read(results), read(results + 1));
}

void properties() {
  cudaDeviceProp device;
  OK(cudaGetDeviceProperties(&device, 0));
  std::printf("%d.%d %d %zu\n", device.major, device.minor, device.multiProcessorCount,
              device.sharedMemPerBlockOptin);
}

// The faults, none of which the program checks for.
void overrun() { add<<<1, 33>>>(zeros(32), 1); }

void pageable() { add<<<1, 32>>>(std::vector<int>(32).data(), 1); }

void failed_assert() { insist<<<1, 4>>>(3); }

void large_block() { add<<<1, 2048>>>(zeros(2048), 1); }

void long_copy() {
  cudaMemcpy(std::vector<int>(33).data(), zeros(32), 132, cudaMemcpyDeviceToHost);
}

void long_fill() { cudaMemset(zeros(32), 0, 132); }

void no_direction() { cudaMemcpy(zeros(1), zeros(1), 4, static_cast<cudaMemcpyKind>(7)); }

void no_variable() { cudaMemcpyToSymbol("calls", "abc", 4); }

void texture() {
  cudaTextureObject_t object;
  cudaCreateTextureObject(&object, nullptr, nullptr, nullptr);
}

int main(int /*count*/, char** words) {
#define CASE(name) \
  { #name, name }
  const std::map<std::string, void (*)()> cases{
      CASE(symbols),        CASE(host_memory), CASE(pitched_memory), CASE(streams),
      CASE(captured_graph), CASE(built_graph), CASE(cooperative),    CASE(heap),
      CASE(printing),       CASE(assertion),   CASE(order),          CASE(properties),
      CASE(overrun),        CASE(pageable),    CASE(texture),        CASE(failed_assert),
      CASE(large_block),    CASE(long_copy),   CASE(long_fill),      CASE(no_direction),
      CASE(no_variable)};
  cases.at(words[1])();
  std::puts("done");
}

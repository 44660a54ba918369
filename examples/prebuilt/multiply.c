/* Multiplies two matrices and checks the result. With no GPU, set WARPWRIGHT_DEVICE=emulator. */
#include <stdio.h>
#include <stdlib.h>
#include <warpwright/warpwright.h>

enum { M = 33, N = 65, K = 17 };

static void check(ww_status status) {
  if (status == WW_SUCCESS) return;
  fprintf(stderr, "%s: %s\n", ww_status_name(status), ww_last_error());
  exit(EXIT_FAILURE);
}

/* Memory from cudaMalloc serves as well. */
static void* copy_to_device(ww_handle* handle, const void* data, size_t bytes) {
  void* pointer = NULL;
  check(ww_allocate(handle, bytes, &pointer));
  check(ww_copy_to_device(handle, pointer, data, bytes));
  return pointer;
}

int main(void) {
  /* Small integers, so that every order of summation gives the same answer. */
  static float a[M][K], b[K][N], d[M][N];
  for (int k = 0; k < K; ++k) {
    for (int i = 0; i < M; ++i) a[i][k] = (float)((i + 2 * k) % 7 - 3);
    for (int j = 0; j < N; ++j) b[k][j] = (float)((3 * j + k) % 5 - 2);
  }

  ww_handle* handle = NULL;
  check(ww_create(&handle));
  void* device_a = copy_to_device(handle, a, sizeof a);
  void* device_b = copy_to_device(handle, b, sizeof b);
  void* device_d = copy_to_device(handle, d, sizeof d);

  const ww_gemm_desc desc = ww_gemm_desc_of(WW_TYPE_F32, M, N, K);
  const ww_gemm_args args = ww_gemm_args_of(device_a, device_b, device_d);
  check(ww_gemm(handle, &desc, &args, NULL));
  check(ww_copy_to_host(handle, d, device_d, sizeof d));

  check(ww_free(handle, device_a));
  check(ww_free(handle, device_b));
  check(ww_free(handle, device_d));
  ww_destroy(handle);

  int wrong = 0;
  for (int i = 0; i < M; ++i) {
    for (int j = 0; j < N; ++j) {
      float expected = 0;
      for (int k = 0; k < K; ++k) expected += a[i][k] * b[k][j];
      wrong += d[i][j] != expected;
    }
  }
  printf("%d of %d elements are right\n", M * N - wrong, M * N);
  return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

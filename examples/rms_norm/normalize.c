#include <norms.h>
#include <stdio.h>
#include <stdlib.h>

static void check(ww_status status) {
  if (status == WW_SUCCESS) return;
  fprintf(stderr, "%s\n", ww_last_error());
  exit(EXIT_FAILURE);
}

int main(void) {
  const ww_catalog* catalog = norms_catalog();
  const ww_options options = {.size = sizeof options, .catalogs = &catalog, .catalog_count = 1};
  ww_handle* handle;
  check(ww_create_from(&options, &handle));

  float host[4][4] = {{1, 2, 1, 2}, {1, 0, -3, 0}, {1, 2, 3, 4}};
  void* memory;
  check(ww_allocate(handle, sizeof host, &memory));
  check(ww_copy_to_device(handle, memory, host, sizeof host));
  float *x = memory, *residual = x + 4, *gain = x + 8, *y = x + 12;

  /* One row of four columns. The sum replaces the residual. */
  check(norms_rms_norm(handle, 1, 4, WW_TYPE_F32, x, residual, gain, y, residual, 0, NULL, NULL));
  check(ww_copy_to_host(handle, host, memory, sizeof host));
  printf("y = %.3g %.3g %.3g %.3g\n", host[3][0], host[3][1], host[3][2], host[3][3]);
  check(ww_free(handle, memory));
  ww_destroy(handle);
}

/* Layer, RMS, batch and group norm, and softmax, with their gradients. Valid C99.
 * docs/normalization.md defines the modes.
 *
 *   ww_norm_args args = ww_norm_args_of(WW_NORM_LAYER, WW_TYPE_BF16, rows, columns);
 *   args.x = x, args.gain = gain, args.bias = bias, args.y = y;
 *   if (ww_norm(handle, &args, stream)) puts(ww_last_error());
 *
 * For plans and candidates, operation.h knows all of these as "norm".
 */
#ifndef WARPWRIGHT_NORM_H
#define WARPWRIGHT_NORM_H

#include <string.h>
#include <warpwright/warpwright.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A set is the elements that share their statistics. */
typedef enum ww_norm_mode {
  WW_NORM_LAYER = 0, /* In the first four, a set is the channels of a pixel: n * pixels sets. */
  WW_NORM_RMS = 1,
  WW_NORM_SOFTMAX = 2,
  WW_NORM_LOG_SOFTMAX = 3,
  WW_NORM_BATCH = 4,        /* A set is a channel: c sets. */
  WW_NORM_FROZEN_BATCH = 5, /* Likewise, with the running statistics in place of the batch's. */
  WW_NORM_GROUP = 6         /* A set is c / groups channels of an image: n * groups sets. */
} ww_norm_mode;

typedef struct ww_norm_args {
  size_t size;
  int64_t n, c, pixels, groups;
  int32_t mode;   /* A ww_norm_mode. */
  int32_t layout; /* Channels last is a dense [n, pixels, c], and channels first [n, c, pixels]. */
  int32_t type;   /* f32, f16 or bf16: of x and dx. */
  int32_t y_type; /* Of y and dy: `type`, or f32 for a softmax. */
  int32_t parameter_type;  /* Of all arrays of [c]: `type` or f32. */
  int32_t statistics_type; /* Of mean and rstd. */
  float epsilon, momentum;

  const void* x;
  void* y; /* It may be x. */

  /* Each of these may be null, and a softmax has none. */
  const void *gain, *bias;               /* [c] */
  void *mean, *rstd;                     /* [sets]. RMS norm has no mean. */
  void *running_mean, *running_variance; /* [c]. Batch norm updates them; frozen, it needs both. */

  /* Only for the gradient. Any of its results may be null. */
  const void* dy;
  void* dx; /* It may be dy. */
  void *dgain, *dbias;

  void* workspace; /* As in ww_gemm_args. */
  size_t workspace_bytes;
} ww_norm_args;

/* A matrix of n rows. For images, set `pixels` and `layout` too. */
static inline ww_norm_args ww_norm_args_of(ww_norm_mode mode, ww_type type, int64_t n, int64_t c) {
  ww_norm_args args;
  memset(&args, 0, sizeof args);
  args.size = sizeof args;
  args.mode = mode;
  args.type = args.y_type = args.parameter_type = type;
  args.statistics_type = WW_TYPE_F32;
  args.n = n;
  args.c = c;
  args.pixels = args.groups = 1;
  args.epsilon = 1e-5F;
  args.momentum = 0.1F;
  return args;
}

WW_API ww_status ww_norm(ww_handle* handle, const ww_norm_args* args, ww_stream stream);

/* Takes the arguments of a ww_norm() that has run, and dy. A norm reads x, mean and rstd again, or
 * if frozen the running statistics; dbias alone needs none of them. A softmax reads y. */
WW_API ww_status ww_norm_gradient(ww_handle* handle, const ww_norm_args* args, ww_stream stream);

#ifdef __cplusplus
}
#endif

#endif /* WARPWRIGHT_NORM_H */

/* Warpwright: fast matrix products, convolution and pooling on NVIDIA GPUs. Valid C99; needs no
 * CUDA header.
 *
 *   ww_handle* handle;
 *   ww_gemm_desc desc = ww_gemm_desc_of(WW_TYPE_F16, m, n, k);
 *   ww_gemm_args args = ww_gemm_args_of(a, b, d);
 *   if (ww_create(&handle) || ww_gemm(handle, &desc, &args, stream)) puts(ww_last_error());
 *
 * A struct that begins with `size` may gain fields at its end. Set `size` to its sizeof and zero
 * the rest: zero is every field's default, unless its comment says otherwise.
 *
 * Handles and plans may be used from any number of threads at once. Work runs in its stream's
 * context. For a default stream that is the thread's, and a thread without one is given a primary
 * context. An output that overlaps an input, another output or the workspace is refused.
 */
#ifndef WARPWRIGHT_WARPWRIGHT_H
#define WARPWRIGHT_WARPWRIGHT_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define WW_VERSION_MAJOR 0
#define WW_VERSION_MINOR 2
#define WW_VERSION_PATCH 0

#if defined(__GNUC__)
#define WW_API __attribute__((visibility("default")))
#else
#define WW_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Statuses ---- */

typedef enum ww_status {
  WW_SUCCESS = 0,
  WW_ERROR_INVALID_ARGUMENT = 1,
  WW_ERROR_UNSUPPORTED = 2, /* A valid problem that no variant in the catalogs computes. */
  WW_ERROR_NO_DRIVER = 3,
  WW_ERROR_NO_DEVICE = 4,
  WW_ERROR_OLD_DRIVER = 5,
  WW_ERROR_UNSUPPORTED_DEVICE = 6,
  WW_ERROR_OUT_OF_MEMORY = 7,
  WW_ERROR_DRIVER = 8,   /* Any other failure of a driver call. */
  WW_ERROR_BAD_FILE = 9, /* A catalog or tuning file that cannot be used. */
  WW_ERROR_INTERNAL = 10
} ww_status;

/* "major.minor.patch" of the library that is linked. */
WW_API const char* ww_version(void);
WW_API const char* ww_status_name(ww_status status);
/* Why this thread's latest failed call failed. Valid until its next failure. */
WW_API const char* ww_last_error(void);

/* ---- Handles ---- */

typedef struct ww_handle ww_handle;
typedef struct CUstream_st* ww_stream; /* The same type as CUstream and cudaStream_t. */

/* The bytes of a generated library's .wwcat file, aligned to 8. They are read in place, and must
 * outlive the handle and its plans. A library called <name> exports <name>_catalog(). */
typedef struct ww_catalog {
  const void* data;
  size_t bytes;
} ww_catalog;

/* Receives what is worth knowing but is no failure, such as an ignored tuning entry. */
typedef void (*ww_notice_callback)(const char* message, void* user_data);

typedef struct ww_options {
  size_t size;
  const ww_catalog* const*
      catalogs; /* At least one. Of two variants of a name, the first counts. */
  size_t catalog_count;
  const char* device;        /* "gpu" or "emulator"; by default WARPWRIGHT_DEVICE, else "gpu". */
  ww_notice_callback notice; /* By default, notices go to stderr. */
  void* notice_data;
  int32_t ignore_tuning;      /* Use no tuned entries, only the cost model. */
  int32_t ignore_environment; /* Read neither WARPWRIGHT_TUNING nor WARPWRIGHT_RECORD. */
} ww_options;

/* These two are in libwarpwright, but not in libwarpwright_core, which has no kernels. */
WW_API const ww_catalog* ww_default_catalog(void);
WW_API ww_status ww_create(ww_handle** handle);

/* Creating a handle needs no GPU: the driver is opened on first use. */
WW_API ww_status ww_create_from(const ww_options* options, ww_handle** handle);
/* Kernels are unloaded once the handle and its plans are gone, so keep either for as long as a
 * graph that captured them may be launched. Null is allowed. */
WW_API void ww_destroy(ww_handle* handle);
/* Adds a file from `warpwright tune`; later files win. On failure the handle is as it was. */
WW_API ww_status ww_load_tuning(ww_handle* handle, const char* path);

/* ---- Devices ---- */

typedef struct ww_device_info {
  size_t size;
  char name[128];
  int32_t compute_capability; /* 90 for 9.0. */
  int32_t sm_count;
  int64_t shared_bytes; /* The most that one block may have. */
  int64_t l2_bytes;
  /* What cost formulas take their rates from. Where one is 0, a typical GPU's stands in. */
  int64_t shared_bytes_per_sm;
  int64_t clock_mhz;
  int64_t bytes_per_ns;     /* Read and written by a large copy. */
  int64_t ffma_per_cycle;   /* The f32 multiply-adds of one SM. */
  int64_t mma_per_cycle;    /* Its 16-bit multiply-adds by mma.sync, with f32 sums. */
  int64_t tensor_per_cycle; /* Those that its fastest instruction sustains, such as wgmma. */
} ww_device_info;

/* The calling thread's device, with as many SMs as its context has. */
WW_API ww_status ww_current_device(ww_handle* handle, ww_device_info* info);
/* A well-known model, such as "h100", whether or not it is present. */
WW_API ww_status ww_known_device(const char* model, ww_device_info* info);

/* For programs that use no other CUDA API, and for the emulator. Memory from cudaMalloc or
 * cuMemAlloc serves as well. The copies wait for the default stream. */
WW_API ww_status ww_allocate(ww_handle* handle, size_t bytes, void** pointer);
WW_API ww_status ww_free(ww_handle* handle, void* pointer);
WW_API ww_status ww_copy_to_device(ww_handle* handle, void* to, const void* from, size_t bytes);
WW_API ww_status ww_copy_to_host(ww_handle* handle, void* to, const void* from, size_t bytes);
WW_API ww_status ww_synchronize(ww_handle* handle, ww_stream stream);

/* ---- Describing a product ---- */

typedef enum ww_type {
  WW_TYPE_DEFAULT = 0,
  WW_TYPE_F32 = 1,
  WW_TYPE_F16 = 2,
  WW_TYPE_BF16 = 3,
  WW_TYPE_E4M3 = 4,
  WW_TYPE_E5M2 = 5,
  WW_TYPE_I8 = 6,
  WW_TYPE_I32 = 7,
  WW_TYPE_TF32 = 8,      /* Arithmetic only: f32 operands, cut to 10 bits of mantissa. */
  WW_TYPE_F32_SPLIT = 9, /* Arithmetic only: f32 operands, split for the tensor cores. */
  WW_TYPE_F64 = 10,      /* From here on, only for the operations of tensor.h. */
  WW_TYPE_BOOL = 11,     /* A byte: 0 or 1. */
  WW_TYPE_U8 = 12,
  WW_TYPE_I16 = 13,
  WW_TYPE_U16 = 14,
  WW_TYPE_U32 = 15,
  WW_TYPE_I64 = 16,
  WW_TYPE_U64 = 17
} ww_type;

typedef enum ww_activation {
  WW_ACTIVATION_NONE = 0,
  WW_ACTIVATION_RELU = 1,
  WW_ACTIVATION_GELU = 2,      /* 0.5 x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) */
  WW_ACTIVATION_SILU = 3,      /* x / (1 + exp(-x)) */
  WW_ACTIVATION_GELU_EXACT = 4 /* 0.5 x (1 + erf(x / sqrt(2))) */
} ww_activation;

typedef enum ww_bias_axis {
  WW_BIAS_NONE = 0,
  WW_BIAS_PER_COLUMN = 1, /* n values: bias[j] is added to D[i][j]. */
  WW_BIAS_PER_ROW = 2     /* m values: bias[i] is added to D[i][j]. */
} ww_bias_axis;

/* Which values C holds. Each matrix of a batch has its own, unless stride_c is 0. */
typedef enum ww_broadcast {
  WW_BROADCAST_NONE = 0,       /* m by n. */
  WW_BROADCAST_PER_COLUMN = 1, /* n values: c[j] stands for C[i][j]. ldc is ignored. */
  WW_BROADCAST_PER_ROW = 2,    /* m values, ldc apart, which is by default 1. */
  WW_BROADCAST_SCALAR = 3      /* One value. ldc is ignored. */
} ww_broadcast;

typedef enum ww_scale_mode {
  WW_SCALE_NONE = 0,
  WW_SCALE_PER_TENSOR = 1, /* One f32. */
  WW_SCALE_PER_ROW = 2     /* An f32 for each row of op(A), or for each column of op(B). */
} ww_scale_mode;

typedef enum ww_rounding {
  WW_ROUND_NEAREST = 0,
  WW_ROUND_STOCHASTIC = 1 /* Away from zero with a probability of the fraction that is dropped. */
} ww_rounding;

/* D = activation(alpha * scale_a * scale_b * op(A) op(B) + beta * C + bias), all row-major.
 * op(A) is m by k, op(B) is k by n, C and D are m by n. A batch shares its bias and scales. */
typedef struct ww_gemm_desc {
  size_t size;
  int64_t m, n, k;
  int64_t batch;              /* Set it to 1 for one product: 0 is an empty batch. */
  int64_t lda, ldb, ldc, ldd; /* Elements between stored rows. By default dense; ldc is ldd. */
  int64_t stride_a, stride_b, stride_c, stride_d; /* Elements between matrices; 0 shares one. */
  int32_t transpose_a;                            /* A is stored k by m. */
  int32_t transpose_b;                            /* B is stored n by k. */
  int32_t type_a;                                 /* A ww_type, like the next five. Required. */
  int32_t type_b;                                 /* By default type_a. */
  int32_t type_c;                                 /* By default type_d. */
  int32_t type_d;             /* By default type_a; but bf16 for 8-bit floats, and i32 for i8. */
  int32_t type_bias;          /* By default type_d. */
  int32_t type_compute;       /* f32, tf32, f32_split or i32. By default f32; i32 for i8. */
  int32_t bias_axis;          /* A ww_bias_axis. */
  int32_t activation;         /* A ww_activation. */
  int32_t c_after_activation; /* D = activation(... + bias) + beta * C. */
  int32_t sum_batch;          /* The batch's products are added up; there is one C and one D. */
  int32_t scale_mode_a, scale_mode_b; /* Each a ww_scale_mode. */
  int32_t batch_invariant;            /* A row's bits depend on neither m, batch nor tuning. */
  int32_t fast_accumulation;          /* 8-bit floats may be summed at less than f32 precision. */
  /* What the pointers will be multiples of, in bytes. By default 16; more gains nothing. ww_gemm()
   * ignores these and looks at the pointers. */
  int32_t align_a, align_b, align_c, align_d, align_bias;
  int32_t rounding;      /* A ww_rounding, from f32 to D's type. */
  int32_t mantissa_bits; /* That stochastic rounding keeps. By default, all that D's type has. */
  int32_t reserved;      /* Zero. */
  /* Names an expression from a library's spec, which is applied just before rounding. */
  const char* epilogue;
  int32_t broadcast_c; /* A ww_broadcast. */
  int32_t reserved_2;  /* Zero. */
} ww_gemm_desc;

/* What may change from run to run. All pointers are to device memory. */
typedef struct ww_gemm_args {
  size_t size;
  const void* a;
  const void* b;
  const void* c; /* May be d. Not read, and may be null, when beta is 0. */
  void* d;
  const void* bias;
  const float* scale_a;
  const float* scale_b;
  float alpha; /* Set it to 1 for a plain product. When it is 0, A and B do not reach D. */
  float beta;
  const float* alpha_pointer; /* When not null, read on the device in place of alpha. */
  const float* beta_pointer;  /* Likewise. */
  void* workspace;            /* Aligned to 256 bytes. It may hold anything. */
  size_t workspace_bytes;
  /* For stochastic rounding. One seed and offset always give the same draws. */
  uint64_t random_seed, random_offset;
  const uint64_t* random_offset_pointer; /* When not null, read on the device and added. */
  /* A host array of the epilogue's operands, in its spec's order. Each is aligned to 16 bytes. */
  const void* const* epilogue_operands;
  size_t epilogue_operand_count;
} ww_gemm_args;

/* One dense product of untransposed matrices. `type` may be WW_TYPE_TF32 or WW_TYPE_F32_SPLIT. */
static inline ww_gemm_desc ww_gemm_desc_of(ww_type type, int64_t m, int64_t n, int64_t k) {
  const int arithmetic = type == WW_TYPE_TF32 || type == WW_TYPE_F32_SPLIT;
  ww_gemm_desc desc;
  memset(&desc, 0, sizeof desc);
  desc.size = sizeof desc;
  desc.m = m;
  desc.n = n;
  desc.k = k;
  desc.batch = 1;
  desc.type_a = (int32_t)(arithmetic ? WW_TYPE_F32 : type);
  desc.type_compute = (int32_t)(arithmetic ? type : WW_TYPE_DEFAULT);
  return desc;
}

/* D = op(A) op(B). */
static inline ww_gemm_args ww_gemm_args_of(const void* a, const void* b, void* d) {
  ww_gemm_args args;
  memset(&args, 0, sizeof args);
  args.size = sizeof args;
  args.a = a;
  args.b = b;
  args.d = d;
  args.alpha = 1.0f;
  return args;
}

/* ---- Running it ---- */

/* Plans, or finds the plan of an earlier call, and runs. A given workspace limits the choice;
 * without one, what is needed is allocated and freed in stream order. Safe under capture. */
WW_API ww_status ww_gemm(ww_handle* handle, const ww_gemm_desc* desc, const ww_gemm_args* args,
                         ww_stream stream);

typedef struct ww_plan ww_plan;

typedef struct ww_plan_options {
  size_t size;
  const char* variant;    /* Consider only this variant. */
  const char* knobs;      /* Fix some or all of its launch parameters: "split=4,order=1". */
  size_t workspace_limit; /* In bytes. Counts only with limit_workspace, so that it can be 0. */
  int32_t limit_workspace;
  int32_t ignore_tuning; /* Choose by the cost model, even if there is a tuned entry. */
  ww_stream stream;      /* Plan for this stream's context, and not for the thread's. */
  int32_t reference;     /* Plan the reference of a declared operation, as `verify` does. */
  int32_t reserved;      /* Zero. */
} ww_plan_options;

/* Why a candidate is the one that runs. */
typedef enum ww_choice {
  WW_NOT_CHOSEN = 0,
  WW_CHOSEN_BY_MODEL = 1,
  WW_CHOSEN_BY_TUNING = 2,
  WW_CHOSEN_BY_CALLER = 3,
  WW_CHOSEN_BY_NEIGHBOUR = 4 /* It won on the nearest shape that was tuned. */
} ww_choice;

/* A variant with a value for each of its knobs. The library owns it, and its strings. */
typedef struct ww_candidate {
  size_t size;
  const char* variant;
  const char* family;
  const char* hash;   /* Changes whenever the variant's code or launch does. */
  const char* knobs;  /* As in ww_plan_options. */
  const char* reason; /* Why it cannot run this problem; null if it can. */
  int64_t tile[3];    /* For a product, m, n and k. */
  size_t workspace_bytes;
  double predicted_us; /* 0 for a variant without a cost formula. */
  int32_t launches;
  int32_t choice;      /* A ww_choice. */
  double error_growth; /* Its rounding error over a direct sum's: above 1 for Winograd's method. */
} ww_candidate;

/* Chooses a variant for the calling thread's context, and loads its kernels. `options` may be
 * null. The plan may outlive the handle. */
WW_API ww_status ww_gemm_plan(ww_handle* handle, const ww_gemm_desc* desc,
                              const ww_plan_options* options, ww_plan** plan);
/* Only launches: it never allocates, loads or waits, so a graph can capture it. */
WW_API ww_status ww_gemm_run(const ww_plan* plan, const ww_gemm_args* args, ww_stream stream);
WW_API size_t ww_plan_workspace_bytes(const ww_plan* plan);
/* What the plan runs. For an empty product, the names are empty. */
WW_API const ww_candidate* ww_plan_candidate(const ww_plan* plan);
WW_API void ww_plan_destroy(ww_plan* plan);

/* `candidate` is valid during the call. */
typedef void (*ww_candidate_callback)(const ww_candidate* candidate, void* user_data);

/* Reports the legal candidates, fastest predicted first, and then each variant that has none, with
 * the reason. Candidates that only tuning may choose follow the other legal ones. `options` may be
 * null. With a `device` it needs no GPU; null is the current one. */
WW_API ww_status ww_gemm_candidates(ww_handle* handle, const ww_gemm_desc* desc,
                                    const ww_plan_options* options, const ww_device_info* device,
                                    ww_candidate_callback callback, void* user_data);

/* ---- Convolution ----
 *
 * Tensors are dense, with a batch, channels and three more dimensions. For two dimensions set d and
 * t to 1; for one, h and r too. The functions are like those of a product. */

typedef enum ww_pass {
  WW_PASS_FORWARD = 0,        /* The result is the output. */
  WW_PASS_INPUT_GRADIENT = 1, /* It is shaped like the input. Also a transposed convolution. */
  WW_PASS_FILTER_GRADIENT = 2 /* It is shaped like the filter. */
} ww_pass;

/* Of the input, the filter and the output, each from its outermost dimension. A filter's c counts
 * the channels of one group. */
typedef enum ww_layout {
  WW_LAYOUT_CHANNELS_LAST = 0,  /* ndhwc, ktrsc, nmpqk */
  WW_LAYOUT_CHANNELS_FIRST = 1, /* ncdhw, kctrs, nkmpq */
  WW_LAYOUT_BATCH_LAST = 2      /* cdhwn, ctrsk, kmpqn */
} ww_layout;

/* The last two work out the pads, so that the output's extent is the input's over the stride,
 * rounded up. A descriptor's own pads must then be 0. */
typedef enum ww_padding {
  WW_PADDING_GIVEN = 0,
  WW_PADDING_SAME = 1,      /* An odd total has its larger half after the input. */
  WW_PADDING_SAME_LOWER = 2 /* Before it. */
} ww_padding;

/* result = activation(alpha * sum + beta * addend + bias), where the sum is a cross-correlation or
 * one of its gradients. The extents are the forward pass's, whatever the pass, and at least 1. */
typedef struct ww_conv_desc {
  size_t size;
  int64_t n, c, k;                            /* The batch, and the input and output channels. */
  int64_t d, h, w;                            /* The input. */
  int64_t t, r, s;                            /* The filter. */
  int64_t pad_d, pad_h, pad_w;                /* Zeros on either side. */
  int64_t stride_d, stride_h, stride_w;       /* By default 1, like the next four. */
  int64_t dilation_d, dilation_h, dilation_w; /* The distance between the filter's taps. */
  int64_t groups;                             /* Divides c and k. Depthwise is groups = c. */
  int32_t pass;                               /* A ww_pass. */
  int32_t layout;                             /* A ww_layout. */
  int32_t type;            /* Of the tensors that are multiplied: f32, f16 or bf16. Required. */
  int32_t type_result;     /* Also of the addend and the bias: by default `type`; or f32. */
  int32_t type_compute;    /* By default f32. For f32 tensors, tf32 or f32_split may be allowed. */
  int32_t has_bias;        /* A value for each channel of the result. Not in the filter gradient. */
  int32_t activation;      /* A ww_activation. Not in the filter gradient. */
  int32_t direct_only;     /* Makes max_error_growth 1, whatever it is set to. */
  int32_t constant_filter; /* A plan may transform the filter once: see ww_conv_prepare_filter(). */
  /* As in ww_gemm_desc. ww_conv() ignores these, and constant_filter. */
  int32_t align_input, align_filter, align_output_gradient, align_addend, align_result, align_bias;
  int32_t reserved; /* Zero. */
  /* The most that a candidate's error_growth may be. By default 1: a direct sum, in which an output
   * depends only on its own window. More allows Winograd's method, which mixes a tile's windows. */
  int32_t max_error_growth;
  int32_t reserved_2; /* Zero. */
  /* pad_w zeros precede the input, and pad_w + extra_pad_w follow it. If that sum is negative, so
   * many of the input's last elements are left out. */
  int64_t extra_pad_d, extra_pad_h, extra_pad_w;
  int32_t padding;    /* A ww_padding. */
  int32_t reserved_3; /* Zero. */
} ww_conv_desc;

/* A pass reads the two of the first three tensors that its result is not shaped like. */
typedef struct ww_conv_args {
  size_t size;
  const void* input;
  const void* filter;
  const void* output_gradient;
  const void* addend; /* May be the result. Not read, and may be null, when beta is 0. */
  void* result;
  const void* bias;
  const void* prepared_filter; /* Read in place of `filter` by a plan that prepares one. */
  float alpha;                 /* The rest is as in ww_gemm_args. */
  float beta;
  const float* alpha_pointer;
  const float* beta_pointer;
  void* workspace;
  size_t workspace_bytes;
} ww_conv_args;

/* Forward, in two dimensions, channels last. `type` may be WW_TYPE_TF32 or WW_TYPE_F32_SPLIT. */
static inline ww_conv_desc ww_conv_desc_of(ww_type type, int64_t n, int64_t c, int64_t k, int64_t h,
                                           int64_t w, int64_t r, int64_t s) {
  const int arithmetic = type == WW_TYPE_TF32 || type == WW_TYPE_F32_SPLIT;
  ww_conv_desc desc;
  memset(&desc, 0, sizeof desc);
  desc.size = sizeof desc;
  desc.n = n;
  desc.c = c;
  desc.k = k;
  desc.d = desc.t = 1;
  desc.h = h;
  desc.w = w;
  desc.r = r;
  desc.s = s;
  desc.type = (int32_t)(arithmetic ? WW_TYPE_F32 : type);
  desc.type_compute = (int32_t)(arithmetic ? type : WW_TYPE_DEFAULT);
  return desc;
}

/* The tensor that the pass does not read may be null. */
static inline ww_conv_args ww_conv_args_of(const void* input, const void* filter,
                                           const void* output_gradient, void* result) {
  ww_conv_args args;
  memset(&args, 0, sizeof args);
  args.size = sizeof args;
  args.input = input;
  args.filter = filter;
  args.output_gradient = output_gradient;
  args.result = result;
  args.alpha = 1.0f;
  return args;
}

/* Checks `desc`, and writes four numbers: the output's k, m, p and q. Needs no GPU. */
WW_API ww_status ww_conv_output_extents(const ww_conv_desc* desc, int64_t* extents);

WW_API ww_status ww_conv(ww_handle* handle, const ww_conv_desc* desc, const ww_conv_args* args,
                         ww_stream stream);
WW_API ww_status ww_conv_plan(ww_handle* handle, const ww_conv_desc* desc,
                              const ww_plan_options* options, ww_plan** plan);
WW_API ww_status ww_conv_run(const ww_plan* plan, const ww_conv_args* args, ww_stream stream);
WW_API ww_status ww_conv_candidates(ww_handle* handle, const ww_conv_desc* desc,
                                    const ww_plan_options* options, const ww_device_info* device,
                                    ww_candidate_callback callback, void* user_data);

/* Above 0 if the plan was made with constant_filter, and transforms its filter. */
WW_API size_t ww_plan_prepared_filter_bytes(const ww_plan* plan);
/* Fills that many bytes, aligned to 256, for this plan's runs. If that is 0 it does nothing, and
 * the runs read `filter`. Like a run, it only launches. */
WW_API ww_status ww_conv_prepare_filter(const ww_plan* plan, const void* filter,
                                        void* prepared_filter, ww_stream stream);

/* ---- Pooling ---- */

typedef enum ww_pool_mode {
  WW_POOL_MAX = 0,                  /* NaN wins. Of equals, the first gets the gradient. */
  WW_POOL_AVERAGE = 1,              /* Of the window's elements that are inside the input. */
  WW_POOL_AVERAGE_WITH_PADDING = 2, /* Padding counts as zeros. */
  WW_POOL_L2 = 3,                   /* The root of the sum of the squares. */
  WW_POOL_LP = 4                    /* (sum of |x|^power)^(1 / power). */
} ww_pool_mode;

typedef struct ww_pool_desc {
  size_t size;
  int64_t n, c, d, h, w;                          /* The input. Every extent is at least 1. */
  int64_t j, t, r, s;                             /* The window. j spans channels, as in maxout. */
  int64_t pad_c, pad_d, pad_h, pad_w;             /* On either side; less than a window spans. */
  int64_t stride_c, stride_d, stride_h, stride_w; /* By default the window's extents. */
  int32_t pass;                                   /* Forward, or the input gradient. */
  int32_t layout;                                 /* A ww_layout. */
  int32_t mode;                                   /* A ww_pool_mode. */
  int32_t type;                                   /* f32, f16 or bf16. Required. */
  int32_t align_input, align_output_gradient, align_result; /* As in ww_gemm_desc. */
  int32_t reserved;                                         /* Zero. */
  /* As in ww_conv_desc, but pad_w + extra_pad_w may not be negative. */
  int64_t extra_pad_c, extra_pad_d, extra_pad_h, extra_pad_w;
  int64_t dilation_c, dilation_d, dilation_h, dilation_w; /* By default 1. */
  double power;                                           /* For WW_POOL_LP: above 0. */
  int32_t padding;                                        /* A ww_padding. */
  int32_t ceil_mode;     /* The output's extents are rounded up, so a last window may be partial. */
  int32_t has_indices;   /* For a plan whose runs are given `indices`. ww_pool() sees for itself. */
  int32_t align_indices; /* As the other alignments. */
} ww_pool_desc;

typedef struct ww_pool_args {
  size_t size;
  const void* input;           /* The gradient of an average does without. */
  const void* output_gradient; /* Only for the input gradient. */
  void* result;
  void* workspace; /* As in ww_gemm_args. */
  size_t workspace_bytes;
  /* Optional, for WW_POOL_MAX with j = 1. Laid out like the output: where each maximum lies in its
   * channel, as (z * h + y) * w + x. The forward pass writes them, and the gradient reads them in
   * place of `input`. */
  int64_t* indices;
} ww_pool_args;

/* Forward, in two dimensions, channels last, with windows that adjoin. */
static inline ww_pool_desc ww_pool_desc_of(ww_type type, ww_pool_mode mode, int64_t n, int64_t c,
                                           int64_t h, int64_t w, int64_t r, int64_t s) {
  ww_pool_desc desc;
  memset(&desc, 0, sizeof desc);
  desc.size = sizeof desc;
  desc.n = n;
  desc.c = c;
  desc.d = desc.j = desc.t = 1;
  desc.h = h;
  desc.w = w;
  desc.r = r;
  desc.s = s;
  desc.mode = mode;
  desc.type = type;
  return desc;
}

static inline ww_pool_args ww_pool_args_of(const void* input, const void* output_gradient,
                                           void* result) {
  ww_pool_args args;
  memset(&args, 0, sizeof args);
  args.size = sizeof args;
  args.input = input;
  args.output_gradient = output_gradient;
  args.result = result;
  return args;
}

/* As ww_conv_output_extents(). */
WW_API ww_status ww_pool_output_extents(const ww_pool_desc* desc, int64_t* extents);

WW_API ww_status ww_pool(ww_handle* handle, const ww_pool_desc* desc, const ww_pool_args* args,
                         ww_stream stream);
WW_API ww_status ww_pool_plan(ww_handle* handle, const ww_pool_desc* desc,
                              const ww_plan_options* options, ww_plan** plan);
WW_API ww_status ww_pool_run(const ww_plan* plan, const ww_pool_args* args, ww_stream stream);
WW_API ww_status ww_pool_candidates(ww_handle* handle, const ww_pool_desc* desc,
                                    const ww_plan_options* options, const ww_device_info* device,
                                    ww_candidate_callback callback, void* user_data);

/* ---- With cuBLAS's arguments ----
 *
 * Column-major, in the order of the cuBLAS function of the like name, and taking the values of its
 * enumerations (CUBLAS_OP_T, CUDA_R_16F, CUBLAS_COMPUTE_32F). `algorithm` is ignored. As in cuBLAS,
 * the stream and the pointer mode belong to the handle; only these functions use them. */

WW_API ww_status ww_set_stream(ww_handle* handle, ww_stream stream);
/* 0: alpha and beta point to host memory. 1: to device memory. */
WW_API ww_status ww_set_pointer_mode(ww_handle* handle, int mode);

WW_API ww_status ww_sgemm(ww_handle* handle, int transa, int transb, int64_t m, int64_t n,
                          int64_t k, const float* alpha, const float* a, int64_t lda,
                          const float* b, int64_t ldb, const float* beta, float* c, int64_t ldc);
WW_API ww_status ww_gemm_ex(ww_handle* handle, int transa, int transb, int64_t m, int64_t n,
                            int64_t k, const void* alpha, const void* a, int a_type, int64_t lda,
                            const void* b, int b_type, int64_t ldb, const void* beta, void* c,
                            int c_type, int64_t ldc, int compute_type, int algorithm);
WW_API ww_status ww_gemm_strided_batched_ex(ww_handle* handle, int transa, int transb, int64_t m,
                                            int64_t n, int64_t k, const void* alpha, const void* a,
                                            int a_type, int64_t lda, int64_t stride_a,
                                            const void* b, int b_type, int64_t ldb,
                                            int64_t stride_b, const void* beta, void* c, int c_type,
                                            int64_t ldc, int64_t stride_c, int64_t batch,
                                            int compute_type, int algorithm);

#ifdef __cplusplus
}
#endif

#endif /* WARPWRIGHT_WARPWRIGHT_H */

/* Warpwright: element-wise work and reductions on tensors of any rank. Valid C99.
 *
 *   const int64_t shape[] = {rows, columns};
 *   const ww_operand operands[] = {ww_tensor_operand("x", ww_tensor_of(x, WW_TYPE_F16, 2, shape)),
 *                                  ww_tensor_operand("y", ww_tensor_of(y, WW_TYPE_F16, 2, shape))};
 *   ww_evaluate(handle, "e = exp(x - max(x, axis=1)); y = e / sum(e, axis=1)", operands, 2, NULL,
 *               stream);
 *
 * docs/fusion.md describes the language. Every call here that takes a stream only launches
 * work into it, and a graph can capture it.
 */
#ifndef WARPWRIGHT_TENSOR_H
#define WARPWRIGHT_TENSOR_H

#include <warpwright/warpwright.h>

#define WW_MAX_RANK 64

#ifdef __cplusplus
extern "C" {
#endif

/* A view of device memory. The two arrays are the host's, and are read only during a call. */
typedef struct ww_tensor {
  void* data;             /* The element whose indices are all 0. */
  int32_t type;           /* A ww_type: f16, bf16, f32, f64, bool or an integer. */
  int32_t rank;           /* 0 is one element. */
  const int64_t* shape;   /* Outermost first. */
  const int64_t* strides; /* In elements, of any sign. Null is dense and row-major. */
} ww_tensor;

static inline ww_tensor ww_tensor_of(const void* data, ww_type type, int32_t rank,
                                     const int64_t* shape) {
  const ww_tensor tensor = {(void*)(uintptr_t)data, type, rank, shape, NULL};
  return tensor;
}

/* ---- Prebuilt operations ----
 *
 * These are in libwarpwright, but not in libwarpwright_core, which has no kernels. A negative axis
 * or index counts from the end. Indices are i32 or i64. */

/* `element` points to one value of the tensor's type, in host memory. */
WW_API ww_status ww_fill(ww_handle* handle, const ww_tensor* to, const void* element,
                         ww_stream stream);
/* Broadcasts `from` to the shape of `to`, and converts it to its type. */
WW_API ww_status ww_copy(ww_handle* handle, const ww_tensor* from, const ww_tensor* to,
                         ww_stream stream);
/* A copy in which axis i of `to` is axis axes[i] of `from`. Null `axes` reverses them. */
WW_API ww_status ww_transpose(ww_handle* handle, const ww_tensor* from, const int32_t* axes,
                              const ww_tensor* to, ww_stream stream);
/* to[i, j, k] = from[i, indices[j], k], where each letter stands for any number of axes and `axis`
 * is the indexed one. An index out of range gives 0. */
WW_API ww_status ww_gather(ww_handle* handle, const ww_tensor* from, const ww_tensor* indices,
                           int32_t axis, const ww_tensor* to, ww_stream stream);
/* to[i, indices[j], k] = from[i, j, k]. An index out of range is skipped. Where indices repeat,
 * each element gets one of its values. */
WW_API ww_status ww_scatter(ww_handle* handle, const ww_tensor* from, const ww_tensor* indices,
                            int32_t axis, const ww_tensor* to, ww_stream stream);
/* to[i, c, k] = (indices[i, k] == c), where c is on `axis`. An index that is negative or too large
 * gives only zeros. */
WW_API ww_status ww_one_hot(ww_handle* handle, const ww_tensor* indices, int32_t axis,
                            const ww_tensor* to, ww_stream stream);

/* ---- Expressions ---- */

typedef enum ww_operand_kind {
  WW_OPERAND_TENSOR = 0,
  WW_OPERAND_REAL = 1,   /* A number on the host. Like a literal, it adapts to a tensor's type. */
  WW_OPERAND_INTEGER = 2 /* Likewise. A call is refused if it does not fit in that type. */
} ww_operand_kind;

/* What a name in an expression stands for. The tensors that it assigns to are its outputs. */
typedef struct ww_operand {
  const char* name;
  int64_t kind; /* A ww_operand_kind, which says which one of the next three counts. */
  ww_tensor tensor;
  double real;
  int64_t integer;
} ww_operand;

static inline ww_operand ww_tensor_operand(const char* name, ww_tensor tensor) {
  const ww_operand operand = {name, WW_OPERAND_TENSOR, tensor, 0, 0};
  return operand;
}

static inline ww_operand ww_real_operand(const char* name, double value) {
  const ww_operand operand = {name, WW_OPERAND_REAL, {NULL, 0, 0, NULL, NULL}, value, 0};
  return operand;
}

static inline ww_operand ww_integer_operand(const char* name, int64_t value) {
  const ww_operand operand = {name, WW_OPERAND_INTEGER, {NULL, 0, 0, NULL, NULL}, 0, value};
  return operand;
}

typedef struct ww_evaluate_options {
  size_t size;
  /* A random number depends only on these and its element's position. Use each offset once. */
  uint64_t random_seed;
  uint64_t random_offset;
  const uint64_t* random_offset_pointer; /* When not null, read on the device and added. */
  /* For reductions in two stages. Aligned to 256 bytes; its size limits how far work is split.
   * Without one, what is needed is allocated and freed in stream order. */
  void* workspace;
  size_t workspace_bytes;
} ww_evaluate_options;

/* Runs an expression, compiling it if neither the handle nor the disk cache has its kernel.
 * `options` may be null. This and ww_infer() open the optional libwarpwright_fusion.so, and give
 * WW_ERROR_UNSUPPORTED without it. */
WW_API ww_status ww_evaluate(ww_handle* handle, const char* expression, const ww_operand* operands,
                             size_t operand_count, const ww_evaluate_options* options,
                             ww_stream stream);

typedef struct ww_result_info {
  int32_t type;
  int32_t rank;
  int64_t shape[WW_MAX_RANK]; /* A reduced axis is kept, with an extent of 1. */
} ww_result_info;

/* The type and shape of the value that the expression assigns to `name`, which is not among the
 * operands. It needs no GPU, and reads no tensor's data. */
WW_API ww_status ww_infer(ww_handle* handle, const char* expression, const ww_operand* operands,
                          size_t operand_count, const char* name, ww_result_info* result);

/* ---- For generated code ----
 *
 * A spec's [[expressions]] each become a C function that calls this. */

typedef struct ww_prebuilt_kernel {
  const char* name;
  const char* form;
  const void* image;
} ww_prebuilt_kernel;

/* An expression with one choice of types. */
typedef struct ww_prebuilt {
  const char* signature;
  const ww_prebuilt_kernel* kernels;
  size_t kernel_count;
} ww_prebuilt;

/* Runs the first of `choices` that has the operands' types. They must outlive the handle. */
WW_API ww_status ww_evaluate_prebuilt(ww_handle* handle, const ww_prebuilt* choices,
                                      size_t choice_count, const ww_operand* operands,
                                      size_t operand_count, const ww_evaluate_options* options,
                                      ww_stream stream);

#ifdef __cplusplus
}
#endif

#endif /* WARPWRIGHT_TENSOR_H */

/* Any operation, by name: one that a catalog declares, or "gemm", "conv" or "pool". Valid C99.
 *
 *   const ww_field fields[] = {{"rows", 8}, {"columns", 4096}, {"type", WW_TYPE_F16}};
 *   const ww_problem problem = {sizeof problem, "rms_norm", fields, 3};
 *   const void* tensors[] = {x, gain, y};
 *   const ww_scalar epsilon = {.real = 1e-5};
 *   const ww_arguments args = {sizeof args, tensors, 3, &epsilon, 1};
 *   if (ww_call(handle, &problem, &args, stream)) puts(ww_last_error());
 *
 * A generated library also has a typed function for each operation that it declares.
 */
#ifndef WARPWRIGHT_OPERATION_H
#define WARPWRIGHT_OPERATION_H

#include <warpwright/warpwright.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Running one ---- */

typedef struct ww_field {
  const char* name;
  int64_t value; /* Of a type, its ww_type. Of a mode with names, the name's number. */
} ww_field;

/* A field that is left out takes its default. Zero is a value like any other. */
typedef struct ww_problem {
  size_t size;
  const char* operation;
  const ww_field* fields;
  size_t field_count;
} ww_problem;

typedef union ww_scalar {
  double real;     /* For a scalar of WW_TYPE_F32. */
  int64_t integer; /* For one of WW_TYPE_I64. */
} ww_scalar;

/* Both arrays are on the host, in the operation's order, and may stop early: the tensors that are
 * left are null, and the scalars take their defaults. An output that overlaps another tensor or
 * the workspace is refused, unless the operation lets it be exactly that input. */
typedef struct ww_arguments {
  size_t size;
  const void* const* tensors; /* Device memory. One that the problem does not use is ignored. */
  size_t tensor_count;
  const ww_scalar* scalars;
  size_t scalar_count;
  void* workspace; /* As in ww_gemm_args. */
  size_t workspace_bytes;
} ww_arguments;

/* As ww_gemm(). The pointers give the alignments, and the flag of each optional tensor unless the
 * problem sets it. */
WW_API ww_status ww_call(ww_handle* handle, const ww_problem* problem, const ww_arguments* args,
                         ww_stream stream);
/* As ww_gemm_plan(), ww_gemm_run() and ww_gemm_candidates(). ww_run() takes any plan. */
WW_API ww_status ww_make_plan(ww_handle* handle, const ww_problem* problem,
                              const ww_plan_options* options, ww_plan** plan);
WW_API ww_status ww_run(const ww_plan* plan, const ww_arguments* args, ww_stream stream);
WW_API ww_status ww_candidates(ww_handle* handle, const ww_problem* problem,
                               const ww_plan_options* options, const ww_device_info* device,
                               ww_candidate_callback callback, void* user_data);

/* For a generated library's typed functions, which take the fields that have no default. */
typedef struct ww_call_options {
  size_t size;
  const ww_field* fields; /* Any others, such as strides. */
  size_t field_count;
  void* workspace;
  size_t workspace_bytes;
} ww_call_options;

/* What those functions call: ww_call(), with what `options` adds. `options` may be null. */
WW_API ww_status ww_call_with(ww_handle* handle, const ww_problem* problem,
                              const ww_arguments* args, const ww_call_options* options,
                              ww_stream stream);

/* ---- Describing one. None of this needs a GPU. ---- */

#define WW_MAX_OPERATION_RANK 8

typedef enum ww_field_role {
  WW_FIELD_DERIVED = 0,   /* It follows from the others, and cannot be given. */
  WW_FIELD_EXTENT = 1,    /* Or any other number that changes from call to call. */
  WW_FIELD_STRIDE = 2,    /* In elements. */
  WW_FIELD_ALIGNMENT = 3, /* What a pointer will be a multiple of, in bytes, up to 16. */
  WW_FIELD_TYPE = 4,      /* Selection is specialised for this role and the next. */
  WW_FIELD_MODE = 5
} ww_field_role;

typedef enum ww_access { WW_READ = 0, WW_WRITE = 1, WW_UPDATE = 2 } ww_access;

/* The texts in the next four structs are expressions over the fields, as in a catalog. Most are
 * just a field's name or a number. */
typedef struct ww_field_info {
  const char* name;
  const char* value;      /* Its default, or how it is derived. Null if it must be given. */
  const ww_field* values; /* All that a type or a mode may be. If there are none, any number. */
  size_t value_count;
  int32_t role; /* A ww_field_role. */
} ww_field_info;

typedef struct ww_tensor_info {
  const char* name;
  const char* type;
  const char* extents[WW_MAX_OPERATION_RANK]; /* From the outermost. */
  const char* strides[WW_MAX_OPERATION_RANK];
  const char* alignment;
  const char* when; /* The problem uses the tensor if this is not 0. */
  const char* flag; /* Of an optional tensor, the field that says whether it is given; else null. */
  const char* fill; /* What tests put in it: "normal", "positive", "indices" or "offsets". */
  int32_t rank;
  int32_t access; /* A ww_access. */
} ww_tensor_info;

typedef struct ww_scalar_info {
  const char* name;
  ww_scalar default_value;
  int32_t has_default;
  int32_t type; /* WW_TYPE_F32 or WW_TYPE_I64. */
} ww_scalar_info;

/* The library owns it, and all that it points to, until the program ends. */
typedef struct ww_operation {
  size_t size;
  const char* name;
  const ww_field_info* fields;
  size_t field_count;
  const ww_tensor_info* tensors;
  size_t tensor_count;
  const ww_scalar_info* scalars;
  size_t scalar_count;
  const char* work; /* Its arithmetic operations; 0 if only memory counts. */
} ww_operation;

/* The handle's operations are numbered from 0. Null after the last. */
WW_API const ww_operation* ww_operation_at(const ww_handle* handle, size_t index);
WW_API ww_status ww_find_operation(const ww_handle* handle, const char* name,
                                   const ww_operation** operation);

/* A tensor of one problem. */
typedef struct ww_tensor_shape {
  int64_t extents[WW_MAX_OPERATION_RANK];
  int64_t strides[WW_MAX_OPERATION_RANK]; /* In elements. */
  int32_t rank;
  int32_t type;      /* A ww_type. */
  int32_t alignment; /* In bytes. */
  int32_t is_used;
} ww_tensor_shape;

/* Checks the problem, and writes the value of each of the operation's fields, the shape of each of
 * its tensors, and its work. Any of the three may be null. */
WW_API ww_status ww_resolve(const ww_handle* handle, const ww_problem* problem, int64_t* fields,
                            ww_tensor_shape* tensors, int64_t* work);

#ifdef __cplusplus
}
#endif

#endif /* WARPWRIGHT_OPERATION_H */

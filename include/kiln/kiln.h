/* Kiln's C API: load a model into a session, then run it.

   A function that can fail returns a status: NULL on success, else an error that the caller
   destroys. Option structs begin with their own size and grow only at the end; a zeroed field
   means its default, and so does a NULL struct. Any number of threads may use one session at once.
   docs/c-api.md has examples. */
#ifndef KILN_KILN_H
#define KILN_KILN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KILN_API __attribute__((visibility("default")))

/* "MAJOR.MINOR.PATCH". */
KILN_API const char *kiln_version(void);

/* Status */

typedef struct kiln_status kiln_status;

typedef enum kiln_code {
  KILN_OK = 0,
  KILN_INVALID_ARGUMENT = 1, /* A bad input, flag or call. */
  KILN_INVALID_MODEL = 2,
  KILN_UNSUPPORTED = 3,
  KILN_IO_ERROR = 4,
  KILN_OUT_OF_MEMORY = 5,
  KILN_CANCELLED = 6,
  KILN_INTERNAL = 7,
} kiln_code;

KILN_API kiln_code kiln_status_code(const kiln_status *status);
KILN_API const char *kiln_status_message(const kiln_status *status);
KILN_API void kiln_status_destroy(kiln_status *status);

/* Arrays */

typedef enum kiln_dtype {
  KILN_BOOL = 1, /* One byte, 0 or 1. */
  KILN_I8 = 2,
  KILN_I16 = 3,
  KILN_I32 = 4,
  KILN_I64 = 5,
  KILN_U8 = 6,
  KILN_U16 = 7,
  KILN_U32 = 8,
  KILN_U64 = 9,
  KILN_F16 = 10,
  KILN_BF16 = 11,
  KILN_F32 = 12,
  KILN_F64 = 13,
  KILN_STRING = 14, /* A `const char *` to text that ends with NUL. An output owns its texts. */
} kiln_dtype;

/* "f32", "i64" and so on. */
KILN_API const char *kiln_dtype_name(kiln_dtype dtype);
KILN_API size_t kiln_dtype_bytes(kiln_dtype dtype);

/* A named, dense, row-major array in the machine's byte order. It owns nothing. */
typedef struct kiln_array {
  const char *name;
  kiln_dtype dtype;
  int32_t rank;
  const int64_t *shape;
  const void *data;
} kiln_array;

/* Destroys an array that Kiln gave out. Until then, all that it points to is the caller's alone,
   may be written, and outlives the session. Accepts NULL. */
KILN_API void kiln_array_destroy(kiln_array *array);

/* Flags */

typedef struct kiln_flag {
  const char *name;
  const char *type; /* "boolean", "integer", "string", "list" or "choice". */
  const char *default_value;
  const char *help;
} kiln_flag;

/* NULL past the last. */
KILN_API const kiln_flag *kiln_flag_at(size_t index);

/* Sessions */

typedef struct kiln_session kiln_session;

/* Makes a model's input a variable, which each run writes from an output. */
typedef struct kiln_state {
  const char *input;
  const char *output;
} kiln_state;

typedef enum kiln_log_level {
  KILN_LOG_INFO = 1,
  KILN_LOG_WARNING = 2, /* Results stay right, but come slower than they should. */
} kiln_log_level;

/* Any thread may call it, several at once, until the session and its clones are destroyed. It must
   not call Kiln, nor wait for a thread that does or that forks. */
typedef void kiln_log_callback(void *context, kiln_log_level level, const char *message);

typedef struct kiln_custom_op kiln_custom_op; /* See kiln/custom_op.h. */

typedef struct kiln_session_options {
  size_t struct_size;
  size_t threads;             /* The most threads in one run. It overrides --threads. */
  const char *flags;          /* Read after the environment's KILN_FLAGS. */
  const char *const *outputs; /* Keep only what these outputs or inner values need. */
  size_t output_count;
  const kiln_state *states;
  size_t state_count;
  const char *const *mutable_weights; /* Weights that become variables, to be assigned. */
  size_t mutable_weight_count;
  kiln_log_callback *log; /* Without one, messages are dropped. */
  void *log_context;
  const kiln_custom_op *const *custom_ops; /* For an ONNX model's nodes. */
  size_t custom_op_count;
  /* Not 0 if the model's `bytes` stay as they are during every run, of clones too. A large ONNX
     model can then be imported again, for inputs that its first program cannot serve. */
  size_t keeps_bytes;
} kiln_session_options;

/* Loads and compiles a model. The format is told from the content, and `bytes` are copied. */
KILN_API kiln_status *kiln_session_create(const char *path, const kiln_session_options *options,
                                          kiln_session **out_session);
KILN_API kiln_status *kiln_session_create_from_bytes(const void *bytes, size_t byte_count,
                                                     const kiln_session_options *options,
                                                     kiln_session **out_session);

/* Compiles a model ahead of time, for each target that --target_cpu lists, and replaces the file at
   `output_path` atomically. Only a model that is imported for each signature needs `inputs`, and
   its file then serves only inputs like those. */
KILN_API kiln_status *kiln_compile(const char *model_path, const kiln_session_options *options,
                                   const kiln_array *inputs, size_t input_count,
                                   const char *output_path);

/* Loads what kiln_compile wrote. That is machine code, so trust it as you would a shared library;
   and it stays mapped, so replace it only by renaming. Of the options, it takes the threads, the
   flags and the log. */
KILN_API kiln_status *kiln_session_load_compiled(const char *path,
                                                 const kiln_session_options *options,
                                                 kiln_session **out_session);

/* Shares code and weights, and has its own variables, which start with their present values.
   Either session may outlive the other. */
KILN_API kiln_status *kiln_session_clone(kiln_session *session, kiln_session **out_session);

/* No other call on the session may be in progress. Accepts NULL. */
KILN_API void kiln_session_destroy(kiln_session *session);

/* Descriptions, which live as long as their session */

/* An input, an output or a variable. */
typedef struct kiln_port {
  const char *name;
  kiln_dtype dtype;
  int32_t rank;                       /* -1 if it is known only from a run's inputs. */
  const int64_t *shape;               /* -1 for a size that varies. */
  const char *const *dimension_names; /* Such as "batch", for a size that varies; or NULL. */
} kiln_port;

/* One way to call a model. A SavedModel may have several. */
typedef struct kiln_signature {
  const char *name;
  const kiln_port *inputs;
  size_t input_count;
  const kiln_port *outputs;
  size_t output_count;
} kiln_signature;

/* The first is the default. NULL past the last. */
KILN_API const kiln_signature *kiln_session_signature(const kiln_session *session, size_t index);

typedef struct kiln_property {
  const char *key;
  const char *value;
} kiln_property;

/* An input that is a map, as DictVectorizer takes, or an output that is a list of maps, as ZipMap
   gives. In a run it is a matrix with a row for each map, and these are the keys of its columns. An
   input has zeros for the keys that its map lacks. */
typedef struct kiln_map_keys {
  const char *name;
  size_t count;
  const int64_t *integers; /* One of these two is NULL. */
  const char *const *strings;
} kiln_map_keys;

/* A sequence of tensors is two ports. The one of its own name is a vector of the items' elements,
   one item after another. The next has this suffix, and their shapes: i64[length, rank]. */
#define KILN_SHAPES_SUFFIX ".shapes"

/* What an ONNX model says of itself. For other formats, all of it is empty. */
typedef struct kiln_metadata {
  const char *producer_name;
  const char *graph_name;
  const char *domain;
  const char *description;
  const char *graph_description;
  int64_t version;
  const kiln_property *properties;
  size_t property_count;
  /* Inputs that have a default. A run may give any of them by name, unless the session has states
   * or comes from a compiled file. */
  const kiln_port *overridable;
  size_t overridable_count;
  const kiln_map_keys *maps;
  size_t map_count;
  const kiln_port *sequences; /* The inputs and outputs that are sequences, with an item's shape. */
  size_t sequence_count;
} kiln_metadata;

KILN_API const kiln_metadata *kiln_session_metadata(const kiln_session *session);

/* Running */

/* A host's parallel loop. It calls `task(argument, index)` for each index below `count`, on any
   threads, at once or in turn and in any order, and returns when those calls have returned. */
typedef void kiln_parallel_loop(void *context, size_t count,
                                void (*task)(void *argument, size_t index), void *argument);

typedef struct kiln_run_options {
  size_t struct_size;
  const char *signature;
  const char *const *outputs; /* Those to return, in this order. The default is all of them. */
  size_t output_count;
  double timeout_seconds;
  /* Called on the running thread about every 20 ms of a long run or wait. True cancels it. */
  bool (*interrupt)(void *context);
  void *interrupt_context;
  bool profile; /* Time each step, for KILN_REPORT_PROFILE. */
  /* Lends the host's threads to this run, which then uses none of Kiln's. `count` is at most the
     session's `threads`. A task may last as long as the run, and may be the running thread. */
  kiln_parallel_loop *parallel_loop;
  void *parallel_loop_context;
  /* May give memory for the output at `index` of `out_outputs`, which has no data yet; or NULL. The
     array that the run returns then points there, unless the memory is misaligned or overlaps an
     input or another output; but GroupQueryAttention's present may be its past, which the run then
     overwrites, even if it fails. Kiln asks only where that saves a copy, at most once for an
     output, and on any of the run's threads, though on one at a time. */
  void *(*place_output)(void *context, size_t index, const kiln_array *output);
  void *place_output_context;
} kiln_run_options;

/* Inputs go by name, or by position if their names are NULL, and are read in place. `out_outputs`
   has room for each output that is asked for, and the caller destroys each. A run that fails gives
   none, and changes no variable. */
KILN_API kiln_status *kiln_session_run(kiln_session *session, const kiln_run_options *options,
                                       const kiln_array *inputs, size_t input_count,
                                       kiln_array **out_outputs);

/* Variables. Each call takes effect whole or not at all, and between runs. */

/* NULL past the last. */
KILN_API const kiln_port *kiln_session_variable(const kiln_session *session, size_t index);

/* `out_values` has room for each variable, and gets a copy of it, or NULL if it has no value. */
KILN_API kiln_status *kiln_session_read_variables(kiln_session *session, kiln_array **out_values);

/* Copies each array to the variable of its name. */
KILN_API kiln_status *kiln_session_assign(kiln_session *session, const kiln_array *values,
                                          size_t value_count);

/* Gives every state its first value again: zeros, with length 0 on an axis that grows. */
KILN_API kiln_status *kiln_session_reset(kiln_session *session);

/* Cuts every state that grows, such as a KV cache, back to its first `length` positions, without a
   copy. Other variables stay as they are. If any such state is shorter, nothing changes. */
KILN_API kiln_status *kiln_session_truncate(kiln_session *session, int64_t length);

/* In the safetensors format. Saving replaces the file atomically. */
KILN_API kiln_status *kiln_session_save_variables(kiln_session *session, const char *path);
KILN_API kiln_status *kiln_session_load_variables(kiln_session *session, const char *path);

/* The number that the next run takes: 0 in a new session, and the original's in a clone. What a
   seeded random op draws depends on it, so setting it repeats or resumes the op's sequence. */
KILN_API uint64_t kiln_session_run_number(const kiln_session *session);
KILN_API void kiln_session_set_run_number(kiln_session *session, uint64_t number);

/* Reports */

/* What a report holds besides its "stats". */
typedef enum kiln_report_part {
  KILN_REPORT_GRAPH = 1,   /* Clusters and their kernels, ops on oneDNN, and ops left outside. */
  KILN_REPORT_PROFILE = 2, /* The time of each step, over the runs that asked for it. */
  KILN_REPORT_CODE = 4,    /* The graph, with each kernel's loop IR and assembly. It calls LLVM. */
} kiln_report_part;

/* A JSON object, which the caller frees with free(). `parts` is a sum of kiln_report_part. */
KILN_API kiln_status *kiln_session_report(kiln_session *session, unsigned parts, char **out_json);

#ifdef __cplusplus
}
#endif

#endif

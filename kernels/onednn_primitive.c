#include "kernels/onednn_primitive.h"

#include "base/system/fork_guard.h"
#include "kernels/onednn_loader.h"

static dnnl_status_t describe_memory(const kiln_onednn_layout *layout,
                                     dnnl_memory_desc_t *out_memory) {
  return kiln_dnnl->memory_desc_create_with_strides(out_memory, (int)layout->rank, layout->extents,
                                                    (dnnl_data_type_t)layout->element_type,
                                                    layout->strides);
}

/* oneDNN's reference kernels are far slower than Kiln's C. */
static bool is_reference(const_dnnl_primitive_desc_t description) {
  const char *name = "";
  kiln_dnnl->primitive_desc_query(description, dnnl_query_impl_info_str, 0, (void *)&name);
  return strstr(name, "ref:") != NULL || strstr(name, "ref_int8") != NULL;
}

typedef struct descriptions {
  dnnl_memory_desc_t input;
  const_dnnl_memory_desc_t weights;
  dnnl_memory_desc_t result;
  dnnl_primitive_attr_t options;
} descriptions;

static dnnl_status_t describe_operation(dnnl_engine_t engine, const kiln_operation *operation,
                                        const kiln_onednn_problem *problem,
                                        const descriptions *parts,
                                        dnnl_primitive_desc_t *out_description) {
  if (operation->op == KILN_OP_DOT) {
    return kiln_dnnl->matmul_primitive_desc_create(
        out_description, engine, parts->input, parts->weights, NULL, parts->result, parts->options);
  }
  dnnl_dims_t gaps = {0};
  for (int axis = 0; axis < operation->attributes->dilations.count; axis++) {
    gaps[axis] = operation->attributes->dilations.items[axis] - 1;
  }
  bool is_transposed = operation->op == KILN_OP_TRANSPOSED_CONVOLUTION;
  return (is_transposed ? kiln_dnnl->deconvolution_forward_primitive_desc_create
                        : kiln_dnnl->convolution_forward_primitive_desc_create)(
      out_description, engine, dnnl_forward_inference,
      is_transposed ? dnnl_deconvolution_direct : dnnl_convolution_direct, parts->input,
      parts->weights, NULL, parts->result, operation->attributes->strides.items, gaps,
      problem->padding_before, problem->padding_after, parts->options);
}

/* `weights` describes the second operand, in place of the problem's own strides. */
static dnnl_status_t describe_primitive(dnnl_engine_t engine, const kiln_operation *operation,
                                        const kiln_onednn_problem *problem,
                                        const_dnnl_memory_desc_t weights,
                                        dnnl_primitive_desc_t *out_description) {
  descriptions parts = {.weights = weights};
  dnnl_status_t status = kiln_dnnl->primitive_attr_create(&parts.options);
  /* oneDNN's own scratchpad would be shared by concurrent runs. */
  if (!status) {
    status =
        kiln_dnnl->primitive_attr_set_scratchpad_mode(parts.options, dnnl_scratchpad_mode_user);
  }
  /* The environment could otherwise lower the precision. */
  if (!status)
    status = kiln_dnnl->primitive_attr_set_fpmath_mode(parts.options, dnnl_fpmath_mode_strict);
  if (!status) status = describe_memory(&problem->input, &parts.input);
  if (!status) status = describe_memory(&problem->result, &parts.result);
  if (!status) status = describe_operation(engine, operation, problem, &parts, out_description);
  if (!status && is_reference(*out_description)) status = dnnl_unimplemented;
  kiln_dnnl->memory_desc_destroy(parts.input);
  kiln_dnnl->memory_desc_destroy(parts.result);
  kiln_dnnl->primitive_attr_destroy(parts.options);
  return status;
}

dnnl_status_t kiln_onednn_choose_packing(dnnl_engine_t engine, const kiln_operation *operation,
                                         const kiln_onednn_problem *problem,
                                         dnnl_memory_desc_t *out_packing) {
  dnnl_memory_desc_t any = NULL;
  dnnl_primitive_desc_t description = NULL;
  kiln_hold_forks();
  dnnl_status_t status = kiln_dnnl->memory_desc_create_with_tag(
      &any, (int)problem->weights.rank, problem->weights.extents,
      (dnnl_data_type_t)problem->weights.element_type, dnnl_format_tag_any);
  if (!status) status = describe_primitive(engine, operation, problem, any, &description);
  if (!status) {
    status = kiln_dnnl->memory_desc_clone(
        out_packing, kiln_dnnl->primitive_desc_query_md(description, dnnl_query_weights_md, 0));
  }
  kiln_dnnl->primitive_desc_destroy(description);
  kiln_allow_forks();
  kiln_dnnl->memory_desc_destroy(any);
  return status;
}

dnnl_status_t kiln_onednn_create_repacking(dnnl_engine_t engine, const_dnnl_memory_desc_t from,
                                           const_dnnl_memory_desc_t to,
                                           dnnl_primitive_t *out_reorder) {
  dnnl_primitive_desc_t description = NULL;
  kiln_hold_forks();
  dnnl_status_t status =
      kiln_dnnl->reorder_primitive_desc_create(&description, from, engine, to, engine, NULL);
  if (!status) status = kiln_dnnl->primitive_create(out_reorder, description);
  kiln_dnnl->primitive_desc_destroy(description);
  kiln_allow_forks();
  return status;
}

dnnl_status_t kiln_onednn_create_reorder(dnnl_engine_t engine, const kiln_onednn_layout *weights,
                                         const_dnnl_memory_desc_t packing, bool unpacks,
                                         dnnl_primitive_t *out_reorder) {
  dnnl_memory_desc_t plain = NULL;
  dnnl_status_t status = describe_memory(weights, &plain);
  if (!status) {
    status = kiln_onednn_create_repacking(engine, unpacks ? packing : plain,
                                          unpacks ? plain : packing, out_reorder);
  }
  kiln_dnnl->memory_desc_destroy(plain);
  return status;
}

dnnl_status_t kiln_onednn_create_contraction(dnnl_engine_t engine, const kiln_operation *operation,
                                             const kiln_onednn_problem *problem,
                                             const_dnnl_memory_desc_t packing,
                                             dnnl_primitive_t *out_primitive,
                                             size_t *out_scratch_bytes) {
  dnnl_memory_desc_t plain = NULL;
  dnnl_primitive_desc_t description = NULL;
  kiln_hold_forks();
  dnnl_status_t status = describe_memory(&problem->weights, &plain);
  const_dnnl_memory_desc_t weights = packing != NULL ? packing : plain;
  if (!status) status = describe_primitive(engine, operation, problem, weights, &description);
  if (!status) status = kiln_dnnl->primitive_create(out_primitive, description);
  if (!status) {
    *out_scratch_bytes = kiln_dnnl->memory_desc_get_size(
        kiln_dnnl->primitive_desc_query_md(description, dnnl_query_scratchpad_md, 0));
  }
  kiln_dnnl->primitive_desc_destroy(description);
  kiln_allow_forks();
  kiln_dnnl->memory_desc_destroy(plain);
  return status;
}

void kiln_onednn_release_wrappers(kiln_onednn_wrappers *wrappers) {
  for (int i = 0; i < KILN_ONEDNN_MOST_ARGUMENTS; i++) {
    kiln_dnnl->memory_destroy(wrappers->items[i].memory);
  }
}

static dnnl_status_t wrap(dnnl_engine_t engine, const_dnnl_primitive_desc_t description,
                          kiln_onednn_argument argument, dnnl_exec_arg_t *wrapper) {
  if (wrapper->memory != NULL)
    return kiln_dnnl->memory_set_data_handle(wrapper->memory, argument.data);
  wrapper->arg = argument.role;
  const_dnnl_memory_desc_t layout =
      kiln_dnnl->primitive_desc_query_md(description, dnnl_query_exec_arg_md, argument.role);
  return kiln_dnnl->memory_create(&wrapper->memory, layout, engine, argument.data);
}

dnnl_status_t kiln_onednn_execute(dnnl_engine_t engine, dnnl_stream_t stream,
                                  dnnl_primitive_t primitive, const kiln_onednn_argument *arguments,
                                  int count, kiln_onednn_wrappers *kept) {
  kiln_onednn_wrappers own = {0};
  kiln_onednn_wrappers *used =
      kept != NULL && !atomic_exchange(&kept->is_taken, true) ? kept : &own;
  const_dnnl_primitive_desc_t description;
  dnnl_status_t status = kiln_dnnl->primitive_get_primitive_desc(primitive, &description);
  for (int i = 0; i < count && !status; i++) {
    status = wrap(engine, description, arguments[i], &used->items[i]);
  }
  if (!status) status = kiln_dnnl->primitive_execute(primitive, stream, count, used->items);
  used->is_taken = false;
  kiln_onednn_release_wrappers(&own);
  return status;
}

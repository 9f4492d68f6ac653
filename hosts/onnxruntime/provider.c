#include "hosts/onnxruntime/provider.h"

#include <stdlib.h>
#include <string.h>

#include "hosts/onnxruntime/kernel.h"
#include "hosts/onnxruntime/options.h"
#include "hosts/onnxruntime/writer.h"

/* ONNX Runtime's load time grows with the cube of this: 0.1 s for 250, and 10 s for 1,000. */
enum { MAX_GROUPS = 256 };

/* Earlier ones give the groups of different graphs the same name, and then fail to load. */
enum { FIRST_RELEASE_WITH_NESTED_GROUPS = 26 };

/* A group that is loaded, and waits to be compiled. */
typedef struct claim {
  size_t node_id; /* Of one of its nodes. */
  kiln_session *session;
} claim;

typedef struct provider {
  OrtEp base;
  host runtime;
  char *flags;
  claim claims[MAX_GROUPS]; /* In the graph that was offered last. */
  size_t claim_count;
} provider;

static void drop_claims(provider *self) {
  while (self->claim_count > 0) {
    kiln_session_destroy(self->claims[--self->claim_count].session);
  }
}

/* Claiming */

typedef struct offer {
  provider *self;
  OrtEpGraphSupportInfo *answer;
  writer model;
  kiln_partition *partition;
} offer;

static void forward_log(void *runtime, kiln_log_level level, const char *message) {
  bool warns = level == KILN_LOG_WARNING;
  host_log(runtime, warns ? ORT_LOGGING_LEVEL_WARNING : ORT_LOGGING_LEVEL_INFO, "%s", message);
}

static OrtStatus *log_refusals(const offer *graph) {
  const host *runtime = &graph->self->runtime;
  for (size_t i = 0; i < graph->model.node_count; i++) {
    const kiln_refusal *refusal = kiln_partition_refusal(graph->partition, i);
    if (refusal == NULL) continue;
    const char *op;
    const char *name;
    RETURN_IF_ERROR(runtime->api->Node_GetOperatorType(graph->model.nodes[i], &op));
    RETURN_IF_ERROR(runtime->api->Node_GetName(graph->model.nodes[i], &name));
    host_log(runtime, ORT_LOGGING_LEVEL_INFO, "leaves %s \"%s\": %s", op, name, refusal->reason);
  }
  return NULL;
}

static OrtStatus *fuse(offer *graph, const kiln_group *group) {
  const OrtApi *api = graph->self->runtime.api;
  const OrtNode **nodes = calloc(group->node_count, sizeof *nodes);
  if (nodes == NULL) return host_out_of_memory(api);
  for (size_t i = 0; i < group->node_count; i++) {
    nodes[i] = graph->model.nodes[group->nodes[i]];
  }
  /* The session has its own copy of the weights, so ONNX Runtime can free the first. */
  OrtNodeFusionOptions options = {HOST_API_VERSION, .drop_constant_initializers = true};
  OrtStatus *status = api->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(
      graph->answer, nodes, group->node_count, &options);
  free(nodes);
  return status;
}

static OrtStatus *claim_group(offer *graph, size_t index) {
  provider *self = graph->self;
  const kiln_group *group = kiln_partition_group(graph->partition, index);
  claim *next = &self->claims[self->claim_count];
  RETURN_IF_ERROR(
      self->runtime.api->Node_GetId(graph->model.nodes[group->nodes[0]], &next->node_id));
  kiln_status *failure = kiln_session_create_from_group(graph->partition, index, &next->session);
  if (failure != NULL) {
    host_log(&self->runtime, ORT_LOGGING_LEVEL_WARNING, "leaves %zu nodes that it cannot load: %s",
             group->node_count, kiln_status_message(failure));
    kiln_status_destroy(failure);
    return NULL;
  }
  self->claim_count++;
  host_log(&self->runtime, ORT_LOGGING_LEVEL_INFO, "takes %zu of %zu nodes as one group",
           group->node_count, graph->model.node_count);
  return fuse(graph, group);
}

/* Subgraphs. Each is offered before the node that holds it. */

typedef enum holder_kind {
  NO_HOLDER,
  CONTROL_FLOW,  /* Kiln may yet take it whole, if it has taken nothing inside. */
  OWN_KERNEL,    /* Such as BeamSearch. */
  UNSAFE_HOLDER, /* A group inside it would keep the model from loading. */
} holder_kind;

/* ONNX Runtime expands a function such as SequenceMap later, and cannot copy a group as it does. */
static OrtStatus *classify_node(const OrtApi *api, const OrtNode *node, holder_kind *out_kind) {
  const char *op;
  const char *domain;
  RETURN_IF_ERROR(api->Node_GetOperatorType(node, &op));
  RETURN_IF_ERROR(api->Node_GetDomain(node, &domain));
  *out_kind = strcmp(domain, "com.microsoft") == 0 ? OWN_KERNEL : UNSAFE_HOLDER;
  if (strcmp(op, "If") == 0 || strcmp(op, "Loop") == 0 || strcmp(op, "Scan") == 0) {
    *out_kind = CONTROL_FLOW;
  }
  return NULL;
}

static OrtStatus *classify_holder(const host *runtime, const OrtGraph *graph,
                                  holder_kind *out_kind) {
  const OrtApi *api = runtime->api;
  *out_kind = NO_HOLDER;
  while (graph != NULL) {
    const OrtNode *holder = NULL;
    RETURN_IF_ERROR(api->Graph_GetParentNode(graph, &holder));
    if (holder == NULL) break;
    holder_kind kind = UNSAFE_HOLDER;
    if (runtime->release >= FIRST_RELEASE_WITH_NESTED_GROUPS) {
      RETURN_IF_ERROR(classify_node(api, holder, &kind));
    }
    if (*out_kind == NO_HOLDER || kind == UNSAFE_HOLDER) *out_kind = kind;
    RETURN_IF_ERROR(api->Node_GetGraph(holder, &graph));
  }
  return NULL;
}

static bool has_unsupported_node(const offer *graph) {
  for (size_t i = 0; i < graph->model.node_count; i++) {
    const kiln_refusal *refusal = kiln_partition_refusal(graph->partition, i);
    if (refusal != NULL && refusal->is_unsupported) return true;
  }
  return false;
}

/* Offers */

static OrtStatus *answer_offer(offer *graph, const OrtGraph *offered) {
  provider *self = graph->self;
  const OrtApi *api = self->runtime.api;
  holder_kind holder;
  RETURN_IF_ERROR(classify_holder(&self->runtime, offered, &holder));
  if (holder == UNSAFE_HOLDER) return NULL;

  RETURN_IF_ERROR(write_model(&graph->model, offered));
  kiln_session_options options = {.struct_size = sizeof options,
                                  .flags = self->flags,
                                  .log = forward_log,
                                  .log_context = &self->runtime};
  RETURN_IF_ERROR(
      host_status(api, kiln_partition_create(graph->model.files, graph->model.file_count, &options,
                                             &graph->partition)));
  if (holder == CONTROL_FLOW && !has_unsupported_node(graph)) return NULL;
  RETURN_IF_ERROR(log_refusals(graph));
  for (size_t i = 0; i < MAX_GROUPS && kiln_partition_group(graph->partition, i) != NULL; i++) {
    RETURN_IF_ERROR(claim_group(graph, i));
  }
  if (kiln_partition_group(graph->partition, MAX_GROUPS) != NULL) {
    host_log(&self->runtime, ORT_LOGGING_LEVEL_INFO, "leaves all but the %d largest groups",
             MAX_GROUPS);
  }
  return NULL;
}

/* If this fails, ONNX Runtime logs why and runs the graph itself. */
static OrtStatus *get_capability(OrtEp *base, const OrtGraph *offered,
                                 OrtEpGraphSupportInfo *answer) {
  provider *self = (provider *)base;
  drop_claims(self);
  offer graph = {self, answer, {self->runtime.api}};
  OrtStatus *status = answer_offer(&graph, offered);
  kiln_partition_destroy(graph.partition);
  release_writer(&graph.model);
  if (status != NULL) drop_claims(self);
  return status;
}

/* Compiling */

static OrtStatus *take_session(provider *self, const OrtNode **nodes, size_t count,
                               kiln_session **out_session) {
  const OrtApi *api = self->runtime.api;
  for (size_t i = 0; i < count; i++) {
    size_t id;
    RETURN_IF_ERROR(api->Node_GetId(nodes[i], &id));
    for (size_t j = 0; j < self->claim_count; j++) {
      if (self->claims[j].node_id != id) continue;
      *out_session = self->claims[j].session;
      self->claims[j] = self->claims[--self->claim_count];
      return NULL;
    }
  }
  return api->CreateStatus(ORT_FAIL, "Kiln was asked to compile nodes that it has not claimed");
}

static OrtStatus *compile_group(provider *self, const OrtGraph *group, const OrtNode *fused_node,
                                OrtNodeComputeInfo **out_kernel) {
  const OrtApi *api = self->runtime.api;
  size_t count;
  RETURN_IF_ERROR(api->Graph_GetNumNodes(group, &count));
  const OrtNode **nodes = calloc(count, sizeof *nodes);
  if (nodes == NULL) return host_out_of_memory(api);
  kiln_session *session = NULL;
  OrtStatus *status = api->Graph_GetNodes(group, nodes, count);
  if (status == NULL) status = take_session(self, nodes, count, &session);
  free(nodes);
  return status != NULL ? status : kernel_create(api, session, fused_node, out_kernel);
}

static void release_kernels(OrtEp *base, OrtNodeComputeInfo **kernels, size_t count) {
  for (size_t i = 0; i < count; i++) {
    kernel_destroy(kernels[i]);
    kernels[i] = NULL;
  }
}

static OrtStatus *compile(OrtEp *base, const OrtGraph **groups, const OrtNode **fused_nodes,
                          size_t count, OrtNodeComputeInfo **out_kernels,
                          OrtNode **out_context_nodes) {
  for (size_t i = 0; i < count; i++) {
    OrtStatus *status = compile_group((provider *)base, groups[i], fused_nodes[i], &out_kernels[i]);
    if (status == NULL) continue;
    release_kernels(base, out_kernels, i);
    return status;
  }
  return NULL;
}

/* The provider */

static const char *get_name(const OrtEp *base) {
  return PROVIDER_NAME;
}

OrtStatus *provider_create(const host *runtime, const OrtSessionOptions *options,
                           OrtEp **out_provider) {
  provider *self = calloc(1, sizeof *self);
  if (self == NULL) return host_out_of_memory(runtime->api);
  self->runtime = *runtime;
  self->base = (OrtEp){.ort_version_supported = HOST_API_VERSION,
                       .GetName = get_name,
                       .GetCapability = get_capability,
                       .Compile = compile,
                       .ReleaseNodeComputeInfos = release_kernels};
  OrtStatus *status = read_flags(runtime->api, options, &self->flags);
  if (status != NULL) provider_destroy(&self->base);
  *out_provider = status == NULL ? &self->base : NULL;
  return status;
}

void provider_destroy(OrtEp *base) {
  provider *self = (provider *)base;
  if (self == NULL) return;
  drop_claims(self);
  free(self->flags);
  free(self);
}

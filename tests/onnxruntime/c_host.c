/* The provider in a C host. Under the sanitizers, this shows that nothing leaks. */
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/onnx.h"
#include "tests/support/test.h"

static const char NAME[] = "KilnExecutionProvider";

/* Kiln leaves Sin to the host, and takes a group on each side of it. */
static const char MODEL[] =
    "input x n; input z m; Neg x > a; Mul a x > b; Sin b > c; Floor c > d; Add d z > y; output y ?";

static const OrtApi *api;
static OrtEnv *environment;

static void expect_ok(OrtStatus *status) {
  if (status != NULL) fail_msg("%s", api->GetErrorMessage(status));
}

static void expect_failure(OrtStatus *status, const char *part_of_message) {
  assert_non_null(status);
  const char *message = api->GetErrorMessage(status);
  if (strstr(message, part_of_message) == NULL) fail_msg("got: %s", message);
  api->ReleaseStatus(status);
}

static const OrtEpDevice *find_device(void) {
  const OrtEpDevice *const *devices;
  size_t count;
  expect_ok(api->GetEpDevices(environment, &devices, &count));
  for (size_t i = 0; i < count; i++) {
    if (strcmp(api->EpDevice_EpName(devices[i]), NAME) == 0) return devices[i];
  }
  return NULL;
}

static OrtStatus *try_open(const char *key, const char *value, OrtSession **out_session) {
  OrtSessionOptions *options;
  expect_ok(api->CreateSessionOptions(&options));
  expect_ok(api->AddSessionConfigEntry(options, "session.record_ep_graph_assignment_info", "1"));
  const OrtEpDevice *device = find_device();
  expect_ok(api->SessionOptionsAppendExecutionProvider_V2(options, environment, &device, 1, &key,
                                                          &value, 1));
  kiln_file model = make_onnx_model(MODEL);
  OrtStatus *status =
      api->CreateSessionFromArray(environment, model.bytes, model.byte_count, options, out_session);
  free((void *)model.bytes);
  api->ReleaseSessionOptions(options);
  return status;
}

static int count_groups(const OrtSession *session) {
  const OrtEpAssignedSubgraph *const *groups;
  size_t count;
  expect_ok(api->Session_GetEpGraphAssignmentInfo(session, &groups, &count));
  int taken = 0;
  for (size_t i = 0; i < count; i++) {
    const char *provider;
    expect_ok(api->EpAssignedSubgraph_GetEpName(groups[i], &provider));
    taken += strcmp(provider, NAME) == 0;
  }
  return taken;
}

static OrtValue *make_vector(float *numbers, int64_t count) {
  OrtMemoryInfo *memory;
  OrtValue *value;
  expect_ok(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  expect_ok(api->CreateTensorWithDataAsOrtValue(memory, numbers, count * sizeof *numbers, &count, 1,
                                                ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &value));
  api->ReleaseMemoryInfo(memory);
  return value;
}

static OrtStatus *try_run(OrtSession *session, int64_t z_count, float *out_y) {
  OrtValue *inputs[] = {make_vector((float[]){1, 2}, 2),
                        make_vector((float[]){10, 20, 30}, z_count)};
  OrtValue *y = make_vector(out_y, 2);
  OrtStatus *status = api->Run(session, NULL, (const char *[]){"x", "z"},
                               (const OrtValue *const *)inputs, 2, (const char *[]){"y"}, 1, &y);
  api->ReleaseValue(y);
  api->ReleaseValue(inputs[0]);
  api->ReleaseValue(inputs[1]);
  return status;
}

static void test_sessions_come_and_go(void **state) {
  for (int round = 0; round < 2; round++) {
    expect_ok(api->RegisterExecutionProviderLibrary(environment, NAME, PROVIDER_PATH));
    OrtSession *session;
    expect_failure(try_open("min_group_sise", "1", &session), "the nearest is --min_group_size");
    expect_ok(try_open("cluster_exclude_ops", "Sin", &session));
    assert_int_equal(count_groups(session), 2);

    float y[2];
    expect_failure(try_run(session, 3, y), "broadcast");
    expect_ok(try_run(session, 2, y));
    assert_memory_equal(y, ((float[]){9, 20}), sizeof y);

    api->ReleaseSession(session);
    expect_ok(api->UnregisterExecutionProviderLibrary(environment, NAME));
    assert_null(find_device());
  }
}

static const char *old_version(void) {
  return "1.23.2";
}

static void test_an_old_release_is_refused(void **state) {
  void *library = dlopen(PROVIDER_PATH, RTLD_NOW);
  assert_non_null(library);
  CreateEpApiFactoriesFn create = (CreateEpApiFactoriesFn)dlsym(library, "CreateEpFactories");
  OrtApiBase old = {OrtGetApiBase()->GetApi, old_version};
  OrtEpFactory *factory;
  size_t count;
  expect_failure(create(NAME, &old, NULL, &factory, 1, &count),
                 "needs ONNX Runtime 1.24 or later, but this is 1.23.2");
  dlclose(library);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_sessions_come_and_go),
      cmocka_unit_test(test_an_old_release_is_refused),
  };
  api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  if (api->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "test", &environment) != NULL) return EXIT_FAILURE;
  int failures = RUN_TESTS(tests);
  api->ReleaseEnv(environment);
  return failures;
}

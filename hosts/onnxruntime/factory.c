/* The library's entry points, and the factory that offers Kiln for the CPU. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "hosts/onnxruntime/provider.h"

/* Every release has it, and can make a status with it. */
enum { FIRST_API_VERSION = 1 };

typedef struct factory {
  OrtEpFactory base;
  host runtime;
} factory;

static const char *get_name(const OrtEpFactory *base) {
  return PROVIDER_NAME;
}

static const char *get_vendor(const OrtEpFactory *base) {
  return "Kiln";
}

static uint32_t get_vendor_id(const OrtEpFactory *base) {
  return 0;
}

static const char *get_version(const OrtEpFactory *base) {
  return kiln_version();
}

static OrtStatus *get_supported_devices(OrtEpFactory *base, const OrtHardwareDevice *const *devices,
                                        size_t device_count, OrtEpDevice **out_devices, size_t room,
                                        size_t *out_count) {
  const OrtApi *api = ((factory *)base)->runtime.api;
  *out_count = 0;
  for (size_t i = 0; i < device_count && room > 0; i++) {
    if (api->HardwareDevice_Type(devices[i]) != OrtHardwareDeviceType_CPU) continue;
    RETURN_IF_ERROR(api->GetEpApi()->CreateEpDevice(base, devices[i], NULL, NULL, out_devices));
    *out_count = 1;
    break;
  }
  return NULL;
}

static OrtStatus *create_provider(OrtEpFactory *base, const OrtHardwareDevice *const *devices,
                                  const OrtKeyValuePairs *const *metadata, size_t device_count,
                                  const OrtSessionOptions *options, const OrtLogger *logger,
                                  OrtEp **out_provider) {
  host runtime = ((factory *)base)->runtime;
  runtime.logger = logger;
  return provider_create(&runtime, options, out_provider);
}

static void release_provider(OrtEpFactory *base, OrtEp *provider) {
  provider_destroy(provider);
}

/* Kiln works in the host's own memory, so it has nothing to transfer and no streams. */
static OrtStatus *create_data_transfer(OrtEpFactory *base, OrtDataTransferImpl **out_transfer) {
  *out_transfer = NULL;
  return NULL;
}

static bool is_stream_aware(const OrtEpFactory *base) {
  return false;
}

/* Asking for an API that the host lacks would make it print, so this goes by its version. */
static long release_of(const char *version) {
  char *rest;
  if (strtol(version, &rest, 10) > 1) return LONG_MAX;
  return *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
}

static OrtStatus *refuse_old_host(const OrtApiBase *api_base) {
  char message[128];
  snprintf(message, sizeof message, "Kiln needs ONNX Runtime 1.%d or later, but this is %s",
           HOST_API_VERSION, api_base->GetVersionString());
  return api_base->GetApi(FIRST_API_VERSION)->CreateStatus(ORT_FAIL, message);
}

KILN_API OrtStatus *CreateEpFactories(const char *registered_name, const OrtApiBase *api_base,
                                      const OrtLogger *logger, OrtEpFactory **out_factories,
                                      size_t room, size_t *out_count) {
  long release = release_of(api_base->GetVersionString());
  const OrtApi *api = release < HOST_API_VERSION ? NULL : api_base->GetApi(HOST_API_VERSION);
  if (api == NULL) return refuse_old_host(api_base);
  if (room == 0) return api->CreateStatus(ORT_INVALID_ARGUMENT, "there is no room for a factory");
  factory *created = malloc(sizeof *created);
  if (created == NULL) return host_out_of_memory(api);
  created->runtime = (host){api, release, logger};
  created->base = (OrtEpFactory){
      .ort_version_supported = HOST_API_VERSION,
      .GetName = get_name,
      .GetVendor = get_vendor,
      .GetVendorId = get_vendor_id,
      .GetVersion = get_version,
      .GetSupportedDevices = get_supported_devices,
      .CreateEp = create_provider,
      .ReleaseEp = release_provider,
      .CreateDataTransfer = create_data_transfer,
      .IsStreamAware = is_stream_aware,
  };
  out_factories[0] = &created->base;
  *out_count = 1;
  return NULL;
}

KILN_API OrtStatus *ReleaseEpFactory(OrtEpFactory *base) {
  free(base);
  return NULL;
}

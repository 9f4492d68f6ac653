#include "import/common/request.h"

#include "import/import.h"
#include "tests/support/ir.h"

typedef struct import_call {
  kiln_module *module;
  kiln_import_request request;
} import_call;

static void call_import(void *context) {
  import_call *call = context;
  kiln_import(call->module, &call->request);
}

static kiln_status *import_bytes(kiln_module *module, const char *bytes, size_t length,
                                 const char *output) {
  import_call call = {module, {.outputs = {&output, output != NULL}}};
  expect_success(kiln_buffer_create(length, &call.request.bytes));
  memcpy(call.request.bytes->data, bytes, length);
  kiln_status *status = kiln_attempt(call_import, &call);
  kiln_buffer_release(call.request.bytes);
  return status;
}

#define EXPECT_REFUSAL(bytes, message) \
  expect_error(import_bytes(empty_module(), bytes, sizeof(bytes) - 1, NULL), message)

static void files_that_are_no_model_are_named(void **state) {
  EXPECT_REFUSAL("", "the model is empty");
  EXPECT_REFUSAL("version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull");
  EXPECT_REFUSAL("\x89HDF\r\n\x1a\n\0\0", "a Keras .h5 file; load it in Keras");
  EXPECT_REFUSAL("PK\x03\x04\x14\0\0\0metadata.json{", "a .keras file");
  EXPECT_REFUSAL("PK\x03\x04\0\0\x08\x08model/data.pkl", "torch.onnx.export");
  EXPECT_REFUSAL("PK\x03\x04\0\0\x08\x08model.onnx", "a zip archive");
  EXPECT_REFUSAL("\x80\x02\x8a\x0al\xfc", "a PyTorch file");
  EXPECT_REFUSAL("\x1c\0\0\0TFL3\0\0", "a .tflite file");
  EXPECT_REFUSAL("\x40\0\0\0\0\0\0\0{\"w\":{", "a safetensors file");
  EXPECT_REFUSAL("<!DOCTYPE html>", "a web page");
}

static void text_is_pruned_to_the_outputs_asked_for(void **state) {
  static const char text[] =
      "\xEF\xBB\xBFkiln 1\r\n%x = input f32[2]\r\n%y = neg %x\r\nreturn %x, %y";
  kiln_module *module = empty_module();
  expect_success(import_bytes(module, text, strlen(text), "y"));
  expect_ir(module, "%x = input f32[2]; %y = neg %x; return %y");
  expect_error(import_bytes(empty_module(), text, strlen(text), "z"), "no output \"z\"");
}

static void text_is_not_trusted(void **state) {
  EXPECT_REFUSAL("%r = iota dtype=i32 shape=[k]; return %r", "before a node binds it");
  EXPECT_REFUSAL("%x = input f32[2]; %r = winograd_input %x : f32[9]; return %r", "as it compiles");
  EXPECT_REFUSAL("%x = input f32[2]; %r = neg %x on_onednn; return %r", "cannot hold `on_onednn`");
}

static void a_missing_file_is_named(void **state) {
  import_call call = {empty_module(), {"no such model.onnx"}};
  call.request.files = kiln_file_set_create(&call.module->arena);
  expect_error(kiln_attempt(call_import, &call), "no such model.onnx");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(files_that_are_no_model_are_named),
      cmocka_unit_test(text_is_pruned_to_the_outputs_asked_for),
      cmocka_unit_test(text_is_not_trusted),
      cmocka_unit_test(a_missing_file_is_named),
  };
  return RUN_TESTS(tests);
}

// The provider in a C++ host, as docs/onnxruntime.md shows it.
#include <onnxruntime_cxx_api.h>

#include <cstdlib>
#include <iostream>

#include "tests/support/onnx.h"

int main() try {
  Ort::Env env;
  env.RegisterExecutionProviderLibrary("KilnExecutionProvider", PROVIDER_PATH);
  Ort::SessionOptions options;
  for (Ort::ConstEpDevice device : env.GetEpDevices()) {
    if (device.EpName() != std::string("KilnExecutionProvider")) continue;
    Ort::KeyValuePairs flags;
    flags.Add("fast_math", "true");
    options.AppendExecutionProvider_V2(env, {device}, flags);
  }
  // With this the session loads only if Kiln takes every node.
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");

  kiln_file model = make_onnx_model("input x n; Neg x > a; Mul a x > y; output y n");
  Ort::Session session(env, model.bytes, model.byte_count, options);
  std::free(const_cast<void *>(model.bytes));

  float numbers[] = {2, 3};
  int64_t shape[] = {2};
  Ort::MemoryInfo memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  Ort::Value x = Ort::Value::CreateTensor(memory, numbers, 2, shape, 1);
  const char *input = "x";
  const char *output = "y";
  std::vector<Ort::Value> results = session.Run(Ort::RunOptions(), &input, &x, 1, &output, 1);
  const float *y = results[0].GetTensorData<float>();
  return y[0] == -4 && y[1] == -9 ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}

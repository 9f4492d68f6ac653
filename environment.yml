# The toolchain and libraries that ./dev and `pip install` fetch from conda-forge.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - llvmdev 22.1.*
  - onednn ==3.13.4 threadpool_*
  - protobuf-c 1.5.*
  - jansson
  - miniz 3.*
  - xxhash
  - zlib
  - zstd-static
  - onnxruntime-cpp 1.24.* *cpu
  - cmocka
  - cmake
  - ninja
  - gcc 14.*
  - gxx 14.*
  - sysroot_linux-64 2.28.*
  - patchelf >=0.18
  - python 3.11.*
  - numpy 2.*
  - pip

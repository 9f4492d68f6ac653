# Clang with libFuzzer. It is apart from environment.yml so that users need not download it.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-22 22.1.*
  - compiler-rt22 22.1.*
  - llvm-tools-22 22.1.* # Has the symbolizer, for stack traces and coverage.

# The C linters. They are apart from environment.yml so that users need not download them.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools 22.1.*
  - clang-22 22.1.* # Has the compiler's own headers, such as stddef.h.

# The linters of C and of the report's page. They are apart from environment.yml so that users need not download them.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - biome 2.4.*
  - clang-tools 22.1.*
  - clang-22 22.1.* # Has the compiler's own headers, such as stddef.h.

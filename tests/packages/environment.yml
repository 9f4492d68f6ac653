# A user's tool, and an LLVM of another version to load beside Kiln's.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pkg-config
  - libllvm19

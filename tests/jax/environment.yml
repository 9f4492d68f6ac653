# The newest JAX needs a newer Python than the toolchain has.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.13.*

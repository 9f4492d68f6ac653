# The smallest build of PyTorch: it has neither CUDA nor MKL.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.11.*
  - pytorch ==2.13.0 cpu_generic*
  - numpy

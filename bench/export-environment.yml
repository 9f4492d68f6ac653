# Exports the models. These builds of PyTorch, unlike PyPI's, come without gigabytes of CUDA.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.11.*
  - pytorch ==2.13.0 cpu*
  - torchvision ==0.28.0 cpu*
  - transformers ==4.57.6
  - onnx ==1.22.0

channels:
  - pytorch
  - conda-forge
dependencies:
  - python=3.8
  - pytorch=1.11.0=*cuda11.3*
  - torchvision=0.12.0
  - cudatoolkit=11.3
  - mkl<2024.1  # Later ones lack a symbol that this torch needs.
  - pip:
      - compressai==1.2.0

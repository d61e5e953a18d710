channels:
  - pytorch
  - conda-forge
dependencies:
  - python=3.8
  - pytorch=1.8.0=*cuda11.1*
  - torchvision=0.9.0
  - cudatoolkit=11.1
  - mkl<2024.1  # Later ones lack a symbol that this torch needs.
  - pip:
      - compressai==1.2.0

channels:
  - conda-forge
dependencies:
  - python=3.11
  - pyarrow=14.0.1

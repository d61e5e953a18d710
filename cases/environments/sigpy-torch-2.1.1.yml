channels:
  - conda-forge
dependencies:
  - python=3.10
  - numpy<1.24  # sigpy uses numpy.float.
  - cupy=12.1
  - cudnn=8.8.0.121
  - pip:
      - sigpy==0.1.25
      - torch==2.1.1

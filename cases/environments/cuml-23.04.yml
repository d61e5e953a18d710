channels:
  - rapidsai
  - conda-forge
  - nvidia
dependencies:
  - python=3.10
  - cuml=23.04
  - cudatoolkit=11.7
  - pip:
      - torch==1.13.1

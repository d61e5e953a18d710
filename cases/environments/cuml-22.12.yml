channels:
  - rapidsai
  - conda-forge
  - nvidia
dependencies:
  - python=3.9
  - cuml=22.12
  - cudatoolkit=11.7
  - pip:
      - torch==1.13.1

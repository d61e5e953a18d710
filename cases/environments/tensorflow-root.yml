channels:
  - conda-forge
dependencies:
  - python=3.11
  - tensorflow-cpu=2.19.1=*_52
  - root_base=6.32.16

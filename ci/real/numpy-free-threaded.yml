channels: [conda-forge]
dependencies:
  - python-freethreading=3.13
  - pip
  - pip:
      - numpy==2.2.1

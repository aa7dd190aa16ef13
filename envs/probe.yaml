# torch comes from pip, because conda chooses a CPU build on a login node without a GPU.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - filelock==4.7.0
      - numpy==2.4.6
      - pandas==3.1.2
      - pyarrow==27.0.0
      - pydantic==2.14.4
      - safetensors==0.8.0
      - torch==2.13.0
      - tqdm==4.70.2

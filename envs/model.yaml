# torch comes from pip, because conda chooses a CPU build on a login node without a GPU.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - accelerate==1.16.0
      - bitsandbytes==0.50.2
      - concept-erasure==0.2.4
      - filelock==4.7.0
      - huggingface-hub==2.8.0
      - jinja2==3.1.6
      - numpy==2.4.6
      - pandas==3.1.2
      - peft==0.22.0
      - protobuf==7.37.1
      - pyarrow==27.0.0
      - pydantic==2.14.4
      - pyyaml==6.0.5
      - safetensors==0.8.0
      - scikit-learn==1.9.1
      - scipy==1.17.1
      - sentencepiece==0.2.3
      - tarski==0.9.1
      - tokenizers==0.23.3
      - torch==2.13.0
      - tqdm==4.70.2
      - transformers==5.27.1

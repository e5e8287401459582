# conda env create -f environment.yml && conda activate xmhash && ./run_all.sh
name: xmhash
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - cvxpy
  - jupyterlab
  - matplotlib
  - numpy
  - papermill
  - scipy
  - seaborn
  # The other compiled dependencies, since pip has no wheels of some for Intel Macs.
  - h5py
  - numba
  - pandas
  - pillow
  - psutil
  - scikit-learn
  - pip
  - pip:
      - --editable .

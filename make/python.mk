# The Python package's tests. Those in tests/python/pytorch/, and those marked `torch`, need PyTorch.

.PHONY: pytest-env test-python test-python-torch test-python-slow

pytest-env: configure
	@$(PYPI) pytest hypothesis ml_dtypes einops astropy jax onnx pillow

test: test-python
test-python: build pytest-env
	$(PYTHON) -m pytest -m 'not slow and not torch'

test-conda: test-python-torch
test-python-torch: build torch-env
	$(TORCH_PYTHON) -m pytest -m 'torch and not slow'

test-all: test-python-slow
test-python-slow: build pytest-env torch-env
	$(PYTHON) -m pytest -m 'slow and not torch'
	$(TORCH_PYTHON) -m pytest -m 'slow and torch'

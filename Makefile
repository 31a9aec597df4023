PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-packaging test-peers lint docs serve

demo: .venv/has-test  ## Compare the backends on scikit-image's photo of a cat
	$(BIN)/convref compare "$$($(BIN)/python -c 'import skimage.data; print(skimage.data.data_dir)')/chelsea.png"

test: .venv/has-test
	$(BIN)/pytest -n auto --ignore tests/peers -m 'not packaging'

test-packaging: .venv/has-test  ## Build and install the package in the ways that people do
	$(BIN)/pytest -n auto -m packaging tests/test_packaging.py

test-peers: .venv/has-test .venv/has-peers  ## The tests that need PyTorch or ONNX Runtime
	$(BIN)/pytest -n auto tests/peers

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PATH="$(BIN):$$PATH" cython-lint $(EXTENSION)  # it looks for pycodestyle on the PATH
	$(BIN)/mypy

docs: .venv/has-test .venv/has-docs
	$(BIN)/mkdocs build --strict

serve: .venv/has-test .venv/has-docs
	$(BIN)/mkdocs serve

EXTENSION := $(wildcard backends/cython_im2col/*.pyx)

# Installs one extra, and again whenever the dependencies or the Cython source change.
.venv/has-%: pyproject.toml $(EXTENSION) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

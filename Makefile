# Each target installs what it needs and builds first. docs/install.md describes the variables.

PYTHON ?= .venv/bin/python
TORCH ?= torch>=2.13
TORCH_INDEX ?=
JOBS ?= 2
PYTEST_ARGS ?=

PIP_INSTALL = $(PYTHON) -m pip install --quiet --disable-pip-version-check
# Runs a program from the interpreter's environment, as if that were activated.
RUN = PATH="$$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("scripts"))'):$$PATH"
# $(call install,EXTRA) adds one of pyproject.toml's extras. It never changes torch's version.
install = $(PIP_INSTALL) --no-build-isolation $(TORCH_INDEX:%=--extra-index-url %) --editable '.$1'
SOURCES = git ls-files --cached --others --exclude-standard

.PHONY: build demo test test-full dtypes bench docs lint format clean
.NOTPARALLEL:

# pip would build too, but shows no progress.
build: | $(filter .venv/bin/python,$(PYTHON))
	$(PIP_INSTALL) $(TORCH_INDEX:%=--index-url %) '$(TORCH)'
	$(PIP_INSTALL) 'setuptools>=77' 'cmake>=3.24' ninja numpy pyyaml
	$(PYTHON) setup.py --quiet build_ext --inplace

.venv/bin/python:
	python3 -m venv .venv

demo: build
	$(call install,[demo])
	$(PYTHON) examples/demo.py

# Only its Python half, and apart from the environment, where other libraries would import it.
build/flash-attn: | build
	FLASH_ATTENTION_SKIP_CUDA_BUILD=TRUE FLASH_ATTENTION_FORCE_BUILD=TRUE \
	  $(PIP_INSTALL) --no-build-isolation --no-deps --target $@ 'flash-attn==2.8.*' einops

test: build build/flash-attn
	$(call install,[test])
	tools/install-catch2.sh build/catch2
	$(RUN) test/driver/run.sh build/catch2
	$(PYTHON) -m pytest -n $(JOBS) $(PYTEST_ARGS)

test-full:
	$(MAKE) test PYTEST_ARGS='--full $(PYTEST_ARGS)'

# Writes the tables of dtypes again from torch's CUDA backend. docs/reference.md explains it.
dtypes: build
	$(call install,[test])
	PYTHONPATH=tools $(PYTHON) -m idle_cuda a100 -m idle_cuda.dtype_tables

bench: build
	$(call install,[test])
	$(PYTHON) -m benchmarks

# A warning, such as for a quotation whose marker is missing, is an error.
docs: build
	$(call install,[docs])
	$(PYTHON) -m sphinx --quiet --fail-on-warning --fresh-env docs build/docs

lint: build
	$(call install,[lint])
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
	$(SOURCES) '*.h' '*.cpp' | $(RUN) xargs clang-format --dry-run --Werror
	tools/install-catch2.sh build/catch2
	$(RUN) tools/clang-tidy.sh $(JOBS)

format: build
	$(call install,[lint])
	$(PYTHON) -m ruff check --select I --fix
	$(PYTHON) -m ruff format
	$(SOURCES) '*.h' '*.cpp' | $(RUN) xargs clang-format -i

clean:
	rm -rf build dist openreg.egg-info tools/openreg.egg-info openreg/_C.*.so openreg/_build.py openreg/include openreg/lib
	rm -f tools/openreg_tools/dormant/*.so

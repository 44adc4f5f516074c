# GTSAM, ONNX Runtime and the ROS wheels have no builds yet for a newer one.
PYTHON ?= $(shell command -v python$(file < .python-version) || echo python3)
VENV ?= .venv
EXTRAS ?= ros,test
BIN := $(VENV)/bin
LIBRARIES := $(VENV)/.libraries-$(EXTRAS)

# The install is editable, so only these need a new one.
PACKAGING := pyproject.toml setup.py CMakeLists.txt package.xml \
	$(shell find compat config launch msg scripts srv -type f -not -name '*.pyc')
KERNELS := $(shell grep -rlE 'core\.jit|numba' freeocc_ros --include='*.py')

# Left over from another environment's ROS wheels, this would keep ours from finding their libraries.
unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE

.PHONY: setup demo lint model test gpu

setup:
	$(MAKE) --jobs=2 $(VENV)/.package $(VENV)/.compiled

demo:
	$(MAKE) setup EXTRAS=ros
	$(BIN)/python examples/demo.py

lint: $(LIBRARIES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

model: $(LIBRARIES)
	$(BIN)/python -m freeocc_ros.cli download

test:
	$(MAKE) --jobs=4 --output-sync $(VENV)/.package $(VENV)/.compiled lint model
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses=3 --dist=loadfile

gpu:
	python3 -m pytest test/occupancy/test_cuda.py test/refinement/test_renderer.py
	python3 -m benchmarks.projection
	python3 -m pytest test/semantics/test_encoders.py -k cuda -m ""

$(BIN)/pip:
	$(PYTHON) -m venv --upgrade-deps $(VENV)

# Building the messages takes as long as installing the libraries, so the two run side by side.
$(VENV)/.package: $(PACKAGING) | $(BIN)/pip
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

# From a copy of the list, so that the two share no build files.
$(LIBRARIES): pyproject.toml | $(BIN)/pip
	install -D pyproject.toml $(VENV)/list/pyproject.toml
	$(BIN)/pip install --no-compile --only-deps '$(abspath $(VENV))/list[$(EXTRAS)]'
	touch $@

# Numba misses a change in a function that another file inlines, so its cache starts afresh.
$(VENV)/.compiled: $(LIBRARIES) $(KERNELS)
	find freeocc_ros -name '*.nb[ci]' -delete
	$(BIN)/python -m compileall -q freeocc_ros
	$(BIN)/python -m freeocc_ros.nodes.warmup
	touch $@

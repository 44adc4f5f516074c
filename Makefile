# GTSAM, ONNX Runtime and the ROS wheels have no builds yet for a newer one.
PYTHON ?= $(shell command -v python$(file < .python-version) || echo python3)
VENV ?= .venv
BIN := $(VENV)/bin

# The install is editable, so only these need a new one.
PACKAGING := pyproject.toml setup.py CMakeLists.txt package.xml \
	$(shell find compat config launch msg scripts srv -type f -not -name '*.pyc')
KERNELS := $(shell grep -rlE 'core\.jit|numba' freeocc_ros --include='*.py')

# Left over from another environment's ROS wheels, this would keep ours from finding their libraries.
unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE

.PHONY: setup demo lint model test gpu

setup: $(VENV)/.installed
	$(MAKE) $(VENV)/.compiled

demo: $(VENV)/.compiled
	$(BIN)/python examples/demo.py

lint: $(VENV)/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

model: $(VENV)/.runnable
	$(BIN)/freeocc download

test: $(VENV)/.installed
	$(MAKE) --jobs=3 --output-sync lint model $(VENV)/.compiled
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses=3 --dist=loadfile

gpu:
	python3 -m pytest test/occupancy/test_cuda.py test/refinement/test_renderer.py
	python3 -m benchmarks.projection
	python3 -m pytest test/semantics/test_encoders.py -k cuda

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# What the nodes need. Python compiles the few modules that are used, as they are.
$(VENV)/.runnable: $(PACKAGING) | $(BIN)/pip
	$(BIN)/pip install --no-compile --editable '.[ros]'
	touch $@

# That and the test tools, in one install, since each builds the messages.
$(VENV)/.installed: $(PACKAGING) | $(BIN)/pip
	$(BIN)/pip install --no-compile --editable '.[ros,test]'
	touch $@ $(VENV)/.runnable

# Numba misses a change in a function that another file inlines, so its cache starts afresh.
$(VENV)/.compiled: $(VENV)/.runnable $(KERNELS)
	find freeocc_ros -name '*.nb[ci]' -delete
	$(BIN)/python -m compileall -q freeocc_ros
	$(BIN)/python -m freeocc_ros.nodes.warmup
	touch $@

# `make run` and `make test` set everything up in .venv. Pass more options as in: make run ARGS="--scale smoke"
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
# For another build, such as for an older driver: make TORCH="torch torchvision --index-url ADDRESS"
TORCH ?= torch torchvision
BIN = $(VENV)/bin

.PHONY: install run test lint check-wheel release-check benchmarks banks

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml .python-version
	@$(PYTHON) -c "" 2>/dev/null || { \
		echo "$(PYTHON) is missing. Get it with 'uv python install $$(cat .python-version)' or from python.org, or pass PYTHON=PATH."; exit 1; }
	[ "$$($(BIN)/python -V 2>&1)" = "$$($(PYTHON) -V)" ] || \
		$(PYTHON) -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV)
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(BIN)/pip install --quiet --no-deps "trackeval>=1.3,<2"
	touch $@

run: install
	$(BIN)/bench run table1 table3 table5 $(ARGS)

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The smoke tables and the probes against the committed baseline, as an installed package in an empty folder.
check-wheel: install
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir "$$scratch" .; \
	$(BIN)/pip install --quiet --no-deps --target "$$scratch/site" "$$scratch"/*.whl; \
	mkdir "$$scratch/empty"; cd "$$scratch/empty"; export PYTHONPATH="$$scratch/site"; \
	"$(abspath $(BIN))/python" -c "import bench, numpy; assert '/site/' in bench.__file__; \
		[bench.darken(numpy.zeros((8, 8, 3), 'uint8'), name) for name in ('ours', 'lin', 'matched')]"; \
	../site/bin/bench check

# What must hold for a release, though not for every change: the committed results are those of today's code.
release-check: install
	$(BIN)/pytest tests/release -o addopts=--import-mode=importlib
	$(BIN)/bench leaderboard --check

benchmarks: install
	$(BIN)/pytest tests/benchmarks -o addopts=--import-mode=importlib --benchmark-quiet $(ARGS)

# The shipped profile banks, from a data folder that holds davis, lol and dark.
banks: install
	for name in ours lin matched; do \
		$(BIN)/bench profile "$(DATA)/lol/our485/low" "$(DATA)/dark" --synth $$name --data "$(DATA)" \
			--output adapters/darkbench_adapters/banks/$$name.new && mv adapters/darkbench_adapters/banks/$$name.new adapters/darkbench_adapters/banks/$$name.json || exit 1; \
	done

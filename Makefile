PYTHON ?= python3
BIN := .venv/bin

ALL_EXPERIMENTS := entropy_dynamics flexible_control entropic control benchmarks
EXPERIMENTS ?= $(ALL_EXPERIMENTS)
GSM8K ?= gsm8k_train
RUNS := runs/lab_sweeps
PROBE_entropy_dynamics := $(BIN)/python -m experiments.entropy_dynamics.first_order \
	$(RUNS)/entropy_dynamics.first_order --gsm8k $(GSM8K) && $(BIN)/python -m experiments.entropy_dynamics.shares $(RUNS)
PROBE_control := $(BIN)/rft why $(RUNS)/dim32_floor_maxrl_seed0 --against $(RUNS)/dim32_maxrl_seed0 >$(RUNS)/why.txt \
	&& mv $(RUNS)/why.txt experiments/control
PROBE_benchmarks := $(BIN)/python -m experiments.benchmarks.evaluate $(RUNS) --files $(BENCHMARK_FILES)

.PHONY: demo figures tables reproduce test lint install check-install wheels

demo: install
	$(BIN)/rft demo

figures: install
	$(BIN)/python -m analysis figures --out figures

tables: install
	$(BIN)/python -m analysis tables --readmes

reproduce: install
	$(if $(filter-out $(ALL_EXPERIMENTS),$(EXPERIMENTS)),$(error EXPERIMENTS must be among $(ALL_EXPERIMENTS)))
	@echo "All experiments take many hours on two cores. Run this again to resume."
	$(BIN)/python -m experiments.control.addition runs/addition
	$(MAKE) --jobs 1 $(addprefix reproduce-,$(EXPERIMENTS))
	$(MAKE) tables figures

reproduce-%:
	for sweep in $(wildcard sweeps/lab/$*/*.yaml); do $(BIN)/rft sweep $$sweep --local --out $(RUNS) || exit; done
	$(PROBE_$*)
	$(BIN)/python -m experiments.collect $(RUNS) $*

# Three workers for two cores, since the tests of Slurm and of signals mostly wait.
test: lint
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

install: .venv/installed

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt --editable '.[dev]'
	touch $@

# uv reads only the packages' metadata.
RESOLVE := $(BIN)/uv pip compile --quiet pyproject.toml --constraint requirements.txt \
	--python-platform x86_64-manylinux_2_35

check-install: install
	for version in 3.11 3.12 3.13; do \
		$(RESOLVE) --extra vllm --extra wandb --python-version $$version >/dev/null || exit; \
		echo "The cluster install resolves on Python $$version"; \
	done

WHEELS ?= tabulate filelock pydantic pydantic-core annotated-types typing-inspection typing-extensions math-verify \
	latex2sympy2-extended antlr4-python3-runtime datasets dill multiprocess submitit
WHEELS_PYTHON ?= 3.12

wheels: install
	rm -rf build dist/wheels && mkdir -p dist/wheels
	$(RESOLVE) --python-version $(WHEELS_PYTHON) >dist/versions.txt
	$(BIN)/pip download --quiet --no-deps --constraint dist/versions.txt --dest dist/wheels --only-binary :all: \
		--python-version $(WHEELS_PYTHON) --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 $(WHEELS)
	$(BIN)/python -m build --wheel --outdir dist/wheels

include tests/vllm.mk

PYTHON ?= python3
BIN := .venv/bin

ALL_EXPERIMENTS := entropy_dynamics flexible_control entropic steering pretrained
EXPERIMENTS ?= $(ALL_EXPERIMENTS)
GSM8K ?= gsm8k_train
RUNS := runs/lab_sweeps
PROBE_entropy_dynamics := first_order $(RUNS)/entropy_dynamics.first_order --gsm8k $(GSM8K)
PROBE_flexible_control := threshold_effect $(RUNS)/flexible_control.threshold_effect

.PHONY: demo figures tables reproduce test lint install

demo: install
	$(BIN)/rft demo

figures: install
	$(BIN)/python -m analysis figures --out figures

tables: install
	$(BIN)/python -m analysis tables --readmes

reproduce: install
	$(if $(filter-out $(ALL_EXPERIMENTS),$(EXPERIMENTS)),$(error EXPERIMENTS must be among $(ALL_EXPERIMENTS)))
	@echo "All experiments take about 4 hours on two cores. Run this again to resume."
	$(BIN)/python -m experiments.pretrained.addition runs/addition
	$(MAKE) --jobs 1 $(addprefix reproduce-,$(EXPERIMENTS))
	$(MAKE) tables figures

reproduce-%:
	for sweep in sweeps/lab/$*/*.yaml; do $(BIN)/rft sweep $$sweep --local --out $(RUNS) || exit; done
	$(if $(PROBE_$*),$(BIN)/python -m experiments.$*.$(PROBE_$*))
	$(BIN)/python -m experiments.collect $(RUNS) $*

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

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

include tests/vllm.mk

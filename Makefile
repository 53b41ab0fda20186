# Sets up .venv and the simulators, then calls the command line. `make help` lists the targets.

PYTHON ?= python3
# Read by the shell, not pasted into it, so that spaces and quotes in a path stay text.
export DESIGN DATA MODEL
HTMTWIN = .venv/bin/htmtwin
SUBJECT = $${DESIGN:+"$$DESIGN"} $${MODEL:+--model "$$MODEL"}
INPUT = $${DATA:+--data "$$DATA"}
VENV = .venv/installed

.DEFAULT_GOAL := help
.PHONY: help setup sim test lint golden verilog sim-paper sim-full sim-digits bench analog sim-mixed variation synth mutate \
	formal vectors bitstream report doctor clean iverilog verilator ngspice yosys-abc

sim: iverilog ## Simulate the Verilog in Icarus and compare it with the golden model
	@$(HTMTWIN) sim $(SUBJECT) $(INPUT) $(ARGS)

test: setup ## Run the tests
	.venv/bin/pytest -n auto --dist worksteal $(ARGS)

lint: $(VENV) ## Check style, types and the direction of imports
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

golden: $(VENV) ## Run the golden model and write its trace
	@$(HTMTWIN) golden $(SUBJECT) $(INPUT) $(ARGS)

verilog: $(VENV) ## Export the Verilog and its port table
	@$(HTMTWIN) verilog $(SUBJECT) $(ARGS)

sim-paper: iverilog ## Run the 460 words of the paper's Table 1 through the hardware
	@$(HTMTWIN) sim "$${DESIGN:-word-paper}" --train 100 --test 360 $(INPUT) $(ARGS)

sim-full: verilator ## Check 10,000 MNIST words and all 70,000 digits (needs MNIST)
	@$(HTMTWIN) sim word --simulator fast --data "$${DATA:-mnist}" --train 5000 --test 5000 --out build/sim/full-words
	@$(HTMTWIN) sim block-digits --simulator fast --data "$${DATA:-mnist}" --out build/sim/full-digits

sim-digits: verilator ## Check an epoch of on-chip learning and the whole test set (needs MNIST)
	@$(HTMTWIN) sim digits --simulator fast --data "$${DATA:-mnist}" $(ARGS)

bench: setup ## Measure the golden models and the simulators
	@$(HTMTWIN) bench $(ARGS)

analog: ngspice ## Simulate the memristive circuits and compare them with the golden model
	@$(HTMTWIN) analog $(SUBJECT) $(INPUT) $(ARGS)

sim-mixed: iverilog ngspice ## Run the SPICE pooler in lock-step with the Verilog memory and matcher
	@$(HTMTWIN) sim-mixed $(SUBJECT) $(INPUT) $(ARGS)

variation: $(VENV) ## Plot errors against each non-ideality of real devices
	@$(HTMTWIN) variation $(SUBJECT) $(INPUT) $(ARGS)

synth: verilator ## Place and route for an FPGA
	@$(HTMTWIN) synth $(SUBJECT) $(INPUT) $(ARGS)

mutate: verilator yosys-abc ## Plant faults in the netlist and count those that the bench catches
	@$(HTMTWIN) mutate $(SUBJECT) $(ARGS)

formal: yosys-abc ## Prove the hardware's properties on small designs
	@$(HTMTWIN) formal $(ARGS)

vectors: $(VENV) ## Export test vectors with a self-checking Verilog bench
	@$(HTMTWIN) vectors $(SUBJECT) $(INPUT) $(ARGS)

bitstream: $(VENV) ## Build the UART top level for an ECP5 board
	@$(HTMTWIN) bitstream $(SUBJECT) $(ARGS)

report: $(VENV) ## Write one HTML page from the runs under build/
	@$(HTMTWIN) report $(ARGS)

setup: $(VENV) ## Make .venv and install the simulators
	@$(HTMTWIN) setup

doctor: $(VENV) ## List each tool, its version and what it enables
	@$(HTMTWIN) doctor

clean: ## Remove build/
	rm -rf build

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' Makefile
	@echo "Variables: DESIGN=preset-or-file.yaml DATA=name-or-path MODEL=file ARGS='further options'"

iverilog verilator ngspice yosys-abc: $(VENV)
	@$(HTMTWIN) setup $@

$(VENV): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	@echo "Making .venv from requirements.txt; this takes about a minute."
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --requirement requirements.txt
	.venv/bin/python -m pip install --quiet --no-deps --editable .
	@touch $@

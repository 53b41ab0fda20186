# Sets up .venv and the simulators, then calls the command line. `make help` lists the targets.

PYTHON ?= python3
# Read by the shell, not pasted into it, so that spaces and quotes in a path stay text.
export DESIGN DATA MODEL DEVICE
HTMTWIN = .venv/bin/htmtwin
SUBJECT = $${DESIGN:+"$$DESIGN"} $${MODEL:+--model "$$MODEL"}
INPUT = $${DATA:+--data "$$DATA"}
VENV = .venv/pins.txt
EVERYTHING = .venv/everything
PIP = .venv/bin/python -m pip install --quiet --no-compile

.DEFAULT_GOAL := help
.PHONY: help setup sim demo test lint golden verilog sim-paper sim-full sim-digits sim-soc bench analog analog-images sim-mixed variation synth mutate \
	formal vectors bitstream report doctor clean iverilog verilator ngspice yosys-abc

sim: iverilog ## Simulate the Verilog in Icarus and compare it with the golden model
	@$(HTMTWIN) sim $(SUBJECT) --simulator icarus $(INPUT) $(ARGS)

demo: verilator learn-extra ## Watch the hardware learn to read digits from the built-in sample
	@$(HTMTWIN) sim digits --simulator fast --train 2000 --test 1000 $(ARGS)

test: setup ## Run the tests
	@.venv/bin/python tests/support/browser.py
	.venv/bin/pytest -n auto --dist worksteal $(ARGS)

lint: $(EVERYTHING) ## Check style, types and the direction of imports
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

sim-soc: verilator soc-extra learn-extra ## Run a RISC-V program that reads and learns digits through the exported Verilog
	@.venv/bin/python examples/soc/run.py $${MODEL:+--model "$$MODEL"} $(INPUT) $(ARGS)

bench: setup ## Measure the golden models and the simulators
	@$(HTMTWIN) bench $(ARGS)

analog: ngspice analog-extra ## Simulate the memristive circuits and compare them with the golden model
	@$(HTMTWIN) analog $(SUBJECT) $(INPUT) $(ARGS)

analog-images: ngspice analog-extra learn-extra ## Send ten test images through every tile of a crossbar in ngspice (needs MNIST)
	@[ -n "$$MODEL" ] || $(HTMTWIN) train digits --data "$${DATA:-mnist}" --model build/analog-images.npz
	@$(HTMTWIN) analog --model "$${MODEL:-build/analog-images.npz}" --device "$${DEVICE:-rram}" --data "$${DATA:-mnist}" --test 10 --nominal $(ARGS)

sim-mixed: iverilog ngspice analog-extra ## Run the SPICE pooler in lock-step with the Verilog memory and matcher
	@$(HTMTWIN) sim-mixed $(SUBJECT) $(INPUT) $(ARGS)

variation: $(VENV) ## Plot errors against each non-ideality of real devices
	@$(HTMTWIN) variation $(SUBJECT) $(INPUT) $(ARGS)

synth: verilator synth-extra ## Place and route for an FPGA
	@$(HTMTWIN) synth $(SUBJECT) $(INPUT) $(ARGS)

mutate: verilator yosys-abc synth-extra ## Plant faults in the hardware and count those that the bench catches
	@$(HTMTWIN) mutate $(SUBJECT) $(ARGS)

formal: yosys-abc synth-extra ## Prove the hardware's properties on small designs
	@$(HTMTWIN) formal $(ARGS)

vectors: $(VENV) ## Export test vectors with a self-checking Verilog bench
	@$(HTMTWIN) vectors $(SUBJECT) $(INPUT) $(ARGS)

bitstream: board-extra ## Build the UART top level for an ECP5 board
	@$(HTMTWIN) bitstream $(SUBJECT) $(ARGS)

report: $(VENV) ## Write one HTML page from the runs under build/
	@$(HTMTWIN) report $(ARGS)

setup: $(EVERYTHING) ## Install every package and simulator
	@$(HTMTWIN) setup sky130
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

%-extra: $(VENV)
	@$(HTMTWIN) setup $*

# Only what Algorithm 1 needs. A command that finds pins.txt in its environment installs any extra that it lacks.
$(VENV): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(PIP) --constraint requirements.txt --editable .
	@cp requirements.txt $@

# Compiled now, because where Python may not write bytecode the tests would compile every import anew.
$(EVERYTHING): $(VENV)
	$(PIP) --requirement requirements.txt
	@.venv/bin/python -W ignore -m compileall -qq -j 0 .venv/lib || true
	@touch $@

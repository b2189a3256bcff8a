PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin
PROGRAMS := $(CURDIR)/.venv/programs
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test test-cluster test-slow test-gpu benchmark-gpu lint

demo: .venv/installed
	$(BIN)/python tools/sample.py runs/demo.csv
	$(BIN)/dist-textgraph train --data runs/demo.csv --out runs/demo --overwrite

test: lint
	$(BIN)/pytest -m "not cluster and not slow and not gpu"

test-cluster: .venv/installed-dev .venv/installed-programs
	PATH="$(PROGRAMS)/bin:$$PATH" $(BIN)/pytest -m "cluster and not slow"

test-slow: .venv/installed-spacy-model
	$(BIN)/pytest -m slow

test-gpu: .venv/installed-dev
	$(BIN)/pytest -m gpu

# DATA has the corpora, and peers/ beside it the speed peers: see docs/benchmarks.md.
benchmark-gpu: .venv/installed-dev
	$(BIN)/python -m tools.benchmarks.gpu --data $(DATA)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable ".[dev]"
	touch $@ .venv/installed

# For the tests of deploy/, which skip when a program is missing.
.venv/installed-programs: | $(BIN)/pip
ifneq ($(shell command -v micromamba),)
	rm -rf "$(PROGRAMS)"
	micromamba create --quiet --yes --prefix "$(PROGRAMS)" --override-channels \
		--channel conda-forge etcd kubernetes-server kustomize prometheus
	touch $@
else
	@echo "No micromamba: etcd, kube-apiserver, kustomize and prometheus must be on PATH"
endif

# The model is not on PyPI. conda-forge's package is plain files, which work in any environment.
.venv/installed-spacy-model: | .venv/installed-dev
ifneq ($(shell command -v micromamba),)
	rm -rf .venv/conda
	micromamba create --quiet --yes --no-deps --prefix "$(CURDIR)/.venv/conda" \
		--override-channels --channel conda-forge spacy-model-zh_core_web_sm=3.8
	cp -R $$(find .venv/conda -name 'zh_core_web_sm*' -prune) .venv/lib/python3*/site-packages
	rm -rf .venv/conda
else
	$(BIN)/python -m spacy download zh_core_web_sm --quiet --constraint constraints.txt
endif
	touch $@

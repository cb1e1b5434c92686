# `make train` and `make test` each set up what they need. Flags go in ARGS: make train ARGS="--epochs=2"
PYTHON ?= python3
BIN := .venv/bin
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
SERVING := $(shell sed -n 's|.*image: tensorflow/serving:||p' export/compose.yaml)
LITERT_JS := $(shell sed -n 's|^VERSION = "\(.*\)"|\1|p' tcv_keras/export/web_runtime.py)
DATA_DIR := $(patsubst --data_dir=%,%,$(lastword $(filter --data_dir=%,$(ARGS))))

define FIND_DATA
import sys
from pathlib import Path
from tcv_keras.errors import InputError
from tcv_keras.files import catalogue, downloads
data_dir = Path(sys.argv[1]).expanduser() if sys.argv[1] else None
try:
    downloads.find(catalogue.MR, data_dir)
    downloads.find_wordnet(data_dir)
except InputError as error:
    # nltk_data can stand in for a failed download, and for nothing else. Training reports the rest.
    sys.exit(str(error) if isinstance(error, downloads.DownloadError) else 0)
endef
export FIND_DATA

# Compiling all installed modules would take most of the set-up, so the tests compile the few that they import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: train test data runtimes

train: data
	$(BIN)/python -m tcv_keras.train --task=mr $(ARGS)

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder

# The tests of exports use these if they are there: TensorFlow in the version of Serving's image (2 GB), LiteRT.js,
# and a Kotlin compiler, which needs conda to install and Java to run.
runtimes: .runtimes/serving/installed .runtimes/web/installed $(if $(CONDA),.runtimes/kotlin/installed)

.runtimes/kotlin/installed:
	"$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/$(@D)" --override-channels --channel conda-forge --no-deps kotlin
	@touch $@

# Not tensorflow-cpu, which lacks symbols that tensorflow-text needs.
.runtimes/serving/installed: export/compose.yaml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --no-compile \
		tensorflow==$(SERVING) tensorflow-serving-api==$(SERVING) "tensorflow-text==$(basename $(SERVING)).*"
	@touch $@

.runtimes/web/installed: tcv_keras/export/web_runtime.py
	npm install --silent --ignore-scripts --prefix $(@D) @litertjs/core@$(LITERT_JS) @litertjs/wasm-utils@$(LITERT_JS)
	@touch $@

# Behind a package mirror the download addresses may not answer, while conda-forge does.
# The link puts its copy in one of NLTK's usual folders, where every later command finds it.
data: .venv/.installed
	@$(BIN)/python -c "$$FIND_DATA" "$(DATA_DIR)" || { \
		test -n "$(CONDA)" && \
		echo "Taking it from conda-forge's nltk_data instead (a download of 500 MB, once)." >&2 && \
		{ test -e .nltk/installed || "$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/.nltk" \
			--override-channels --channel conda-forge --no-deps nltk_data >&2; } && \
		touch .nltk/installed && \
		ln -sfn ../../.nltk/lib/nltk_data .venv/lib/nltk_data; }

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	@touch $@ .venv/.installed

# Every target sets up what it needs, given Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --system-certs --compile-bytecode --python $(BIN)/python \
	--constraint constraints.txt --build-constraint constraints.txt
RETAIL := --config examples/retail/pipeline.yaml
QUICK_TESTS := tests/merge/test_random_histories.py tests/merge/test_strategies.py tests/merge/test_sequence.py \
	tests/merge/test_schema_changes.py \
	tests/reliability/test_kills.py::test_landing_files_are_read_exactly_once_wherever_a_run_is_killed \
	tests/dialect/test_cases.py::test_the_answer_is_sparks_without_a_doubt \
	tests/examples/test_retail.py::test_two_days tests/sources/files/test_csv.py \
	tests/config tests/graph tests/promises
export DAGSTER_DISABLE_TELEMETRY := 1
# Without bytecode, each process that a test or benchmark starts compiles the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: sparks ranges demo sources test test-long test-thorough quick lint ui bench soak parity

demo: .venv/.core
	rm -rf examples/retail/warehouse
	$(BIN)/pipetree run $(RETAIL)
	RETAIL_FILES='day2/{object}.csv' $(BIN)/pipetree run $(RETAIL)
	$(BIN)/pipetree sql $(RETAIL) "select client_id, city, _valid_from, _valid_to, _is_deleted from silver.client order by 1, 3"

sources: .venv/.dev
	$(BIN)/python examples/sources/demo.py

# PySpark chooses its client once per process, so Apache Spark's tests get their own. They run beside the others.
test: CHOSEN := not long
test-long: CHOSEN := long and not thorough
test-thorough: CHOSEN := thorough
test test-long test-thorough: .venv/.dev
	$(BIN)/pytest -q -m "spark and $(CHOSEN)" > .venv/spark-tests.log 2>&1 & spark=$$!; \
	$(BIN)/pytest -q -m "not spark and $(CHOSEN)" -n 2 --dist loadfile; others=$$?; \
	wait $$spark; status=$$?; cat .venv/spark-tests.log; [ $$others = 0 ] && [ $$status = 0 ]

# The merge against its cases and its model, crashes, the dialect, an example and the two promises.
quick: .venv/.dev
	$(BIN)/pytest -q -m "not spark and not long" -n 2 --dist loadfile $(QUICK_TESTS)

# The same runs on each supported Spark, or on some: make sparks ARGS="3.5 4.2".
sparks: $(BIN)/uv
	bash .ci/sparks $(ARGS)

# The example and the quick tests on the oldest and the newest versions allowed: make ranges ARGS=oldest.
ranges: $(BIN)/uv
	@TESTS="$(QUICK_TESTS) tests/orchestration/test_sensor.py" bash .ci/ranges $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

ui: .venv/.ui
	PATH="$(CURDIR)/$(BIN):$$PATH" exec examples/ui.sh $(ARGS)

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

# ARGS="--seed 7 --count 1000". Needs Java.
parity: .venv/.dev
	$(BIN)/python -m tests.dialect.generated.parity $(ARGS)

soak: .venv/.dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

$(BIN)/uv: constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Name one: make PYTHON=python3.12")'
	[ -x $(BIN)/pip ] || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
	touch $@

.venv/.core: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/.ui .venv/.dev: .venv/.%: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[$*]'
	touch $@

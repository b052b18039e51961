# Each target sets up what it needs in $(VENV). ARGS goes to pytest: make bench ARGS="-k fleet"
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
KERNELS := $(wildcard kernels/*.pyx kernels/*.pxd kernels/*.pxi kernels/*.h)
FOLDERS := kernels engine adapters analysis services bench cli

.PHONY: demo test lint bench test-install test-checked test-live test-go
.SECONDARY:

demo: $(VENV)/.built
	$(BIN)/gangpack schedule examples/demo

test: $(VENV)/.built $(VENV)/.group-test
	$(BIN)/pytest $(ARGS)

# Bytecode is compiled first, as an ordinary installation does.
bench: $(VENV)/.built $(VENV)/.group-bench
	$(BIN)/python -m compileall -q api $(FOLDERS)
	$(BIN)/pytest bench/suites --benchmark-columns=min,median,max,rounds --benchmark-sort=name $(ARGS)

# mypy has to see the sibling folders as the one package that the wheel makes of them.
lint: $(VENV)/.built $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(filter-out %.h,$(KERNELS))
	rm -rf build/typed
	mkdir -p build/typed/gangpack
	ln -s $(abspath $(wildcard api/*.py) $(FOLDERS)) build/typed/gangpack
	MYPYPATH=build/typed $(BIN)/mypy -p gangpack
	MYPYPATH=build/typed $(BIN)/mypy --follow-imports=silent examples

test-install: $(VENV)/.group-package
	.ci/test-install $(BIN)/python

test-live: $(VENV)/.built $(VENV)/.group-test
	PYTHON=$(BIN)/python PATH="$(BIN):$$PATH" tests/live/run $(ARGS)

test-go: $(VENV)/.built
	cd clients/go && test -z "$$(gofmt -l .)" && go vet ./... && GANGPACK=$(BIN)/gangpack go test -count 1 $(ARGS) ./...

# Python is not built with the sanitizer, so that is preloaded, and the C++ runtime whose exceptions it intercepts.
CHECKED := PYTHONPATH=$(abspath build/checked/site) PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
	UBSAN_OPTIONS=print_stacktrace=1 \
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) libstdc++.so.6"

test-checked: $(VENV)/.built $(VENV)/.group-test $(VENV)/.group-package
	rm -rf build/checked
	$(BIN)/python -m build --sdist --outdir build/checked
	GANGPACK_CHECKED=1 $(PIP) install --no-deps --no-cache-dir --target build/checked/site build/checked/*.tar.gz
	$(CHECKED) $(BIN)/python -c 'import gangpack.kernels as k; assert "/build/checked/" in k.__file__, k.__file__'
	$(CHECKED) $(BIN)/pytest --capture=sys $(ARGS)

# Dependency groups need pip 25.1.
$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(PIP) install 'pip>=25.1'
	touch $@

$(VENV)/.built: $(VENV)/.created pyproject.toml setup.py $(KERNELS)
	$(PIP) install --editable .
	touch $@

$(VENV)/.group-%: $(VENV)/.created pyproject.toml
	$(PIP) install --group $*
	touch $@

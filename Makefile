# Each target sets up what it needs. The machine needs only Python 3.11+, git, make and a C++ compiler.
# uv finds a Python that Ray has wheels for, or fetches one. `make PYTHON=...` names another.
PYTHON ?= >=3.11,<3.15
UV := .tools/bin/uv
RUN := $(UV) run --locked --quiet --python '$(PYTHON)'

.PHONY: demo test install lint native-test bench docs python

demo: python
	$(RUN) --no-dev greenline demo $(DIR) $(ARGS)

# Tests start hundreds of processes. Under PYTHONDONTWRITEBYTECODE, each would compile the source again.
test: python
	$(RUN) python -m compileall -q greenline actors bus
	$(RUN) pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)

install: python
	$(UV) export --quiet --locked --no-dev --no-emit-project --no-hashes --python '$(PYTHON)' --output-file .tools/locked.txt
	$(UV) tool install --quiet --reinstall --compile-bytecode --python '$(PYTHON)' --constraints .tools/locked.txt .

lint: python
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

bench: python
	$(RUN) --group bench python -m benchmarks.$(or $(NAME),compare) $(ARGS)

docs: python
	$(RUN) python -m docs.make_reference

python: $(UV)
	@$(UV) python find --no-project '$(PYTHON)' >/dev/null 2>&1 || $(UV) python install --no-bin '$(PYTHON)' || { \
		echo "Greenline needs Python 3.11 to 3.14, because Ray has no wheel for a newer one, and none could be fetched."; \
		echo "Install Python 3.14 (such as with 'brew install python@3.14' or 'apt install python3.14'), and run make again."; \
		exit 1; } >&2

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check "uv>=0.13,<0.14"

SANITIZED := -std=c++17 -g -O1 -Wall -Wextra -Werror -D_GLIBCXX_ASSERTIONS \
	-fsanitize=address,undefined -fno-sanitize-recover=all
CORE := $(patsubst native/%.cpp,build/%.o,$(filter-out native/bind_%,$(wildcard native/*.cpp)))
NATIVE_TESTS := $(patsubst native/%.cpp,build/%,$(wildcard native/tests/*_test.cpp))

native-test: $(NATIVE_TESTS)
	set -e; for test in $^; do echo $$test; $$test; done

$(NATIVE_TESTS): %: %.o $(CORE)
	$(CXX) $(SANITIZED) $^ -o $@

build/%.o: native/%.cpp $(wildcard native/*.hpp native/tests/*.hpp)
	@mkdir -p $(@D)
	$(CXX) $(SANITIZED) -Inative -c $< -o $@

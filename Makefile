# Each target sets up what it needs. The machine needs only Python 3.11+, git, make and a C++ compiler.
PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --locked --quiet --python $(PYTHON)

.PHONY: demo test install lint native-test bench docs

demo: $(UV)
	$(RUN) --no-dev greenline demo $(DIR)

test: $(UV)
	$(RUN) pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)

install: $(UV)
	$(UV) tool install --quiet --reinstall --compile-bytecode --python $(PYTHON) .

lint: $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

bench: $(UV)
	$(RUN) --group bench python -m benchmarks.$(or $(NAME),compare) $(ARGS)

docs: $(UV)
	$(RUN) python -m docs.make_reference

$(UV):
	$(PYTHON) -m venv .tools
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

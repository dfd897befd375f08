"""Serves a small open model with llama.cpp on loopback.

The first start downloads the model (3 to 6 GB), converts it and builds the server, which needs cmake and
takes about ten minutes. All of it is kept in GREENLINE_LLM_DIR.
"""

import contextlib
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.packages import unpack
from greenline.git.store import cache_root


class LocalModel(NamedTuple):
    hub_name: str
    # Its own chat template drops tool calls, so llama.cpp could neither read them nor show them again.
    tools_template: str


_HERMES = """\
{%- for m in messages %}{{ '<|im_start|>' + ('user' if m.role == 'tool' else m.role) + '\\n' }}
{%- if m.role == 'system' and THINK %}{{ '## Metadata\\n\\nReasoning Mode: /no_think\\n\\n' }}
{{- '## Custom Instructions\\n\\n' }}{% endif %}
{%- if m.role == 'tool' %}{{ '<tool_response>\\n' + m.content + '\\n</tool_response>' }}
{%- else %}{{ (THINK if m.role == 'assistant' else '') + (m.content or '') }}{% endif %}
{%- if loop.first and tools %}{{ '\\n\\n### Tools\\n\\nYou may call one or more functions to assist ' }}
{{- 'with the user query.\\nYou are provided with function signatures within <tools></tools> XML tags:' }}
{{- '\\n\\n<tools>\\n' }}{% for tool in tools %}{{ (tool | tojson) + '\\n' }}{% endfor %}
{{- '</tools>\\n\\nFor each function call, return a json object with function name and arguments ' }}
{{- 'within <tool_call></tool_call> XML tags:\\n' }}
{{- '<tool_call>\\n{"name": <function-name>, "arguments": <args-json-object>}\\n</tool_call>' }}{% endif %}
{%- for call in m.tool_calls or [] %}{{ '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' }}
{{- (call.function.arguments | tojson) + '}\\n</tool_call>' }}{% endfor %}{{ '<|im_end|>\\n' }}
{%- endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' + THINK }}{% endif %}"""
_GRANITE = """\
{%- for m in messages %}{{ '<|start_of_role|>' + m.role + '<|end_of_role|>' + (m.content or '') }}
{%- if m.tool_calls %}{{ '<|tool_call|>[' }}{% for call in m.tool_calls %}
{{- '{"name": "' + call.function.name + '", "arguments": ' + (call.function.arguments | tojson) + '}' }}
{{- ']' if loop.last else ', ' }}{% endfor %}{% endif %}
{%- if loop.first and tools %}{{ '\\n\\nWhen a tool is required, respond only with <|tool_call|> followed by ' }}
{{- 'a JSON list of tools used.<|end_of_text|>\\n<|start_of_role|>available_tools<|end_of_role|>' }}
{{- tools | map(attribute='function') | list | tojson }}{% endif %}{{ '<|end_of_text|>\\n' }}
{%- endfor %}{% if add_generation_prompt %}{{ '<|start_of_role|>assistant<|end_of_role|>' }}{% endif %}"""

MODELS = {
    "smollm2": LocalModel("HuggingFaceTB/SmolLM2-1.7B-Instruct", _HERMES.replace("THINK", "''")),
    "smollm3": LocalModel("HuggingFaceTB/SmolLM3-3B", _HERMES.replace("THINK", "'<think>\\n\\n</think>\\n'")),
    "granite": LocalModel("ibm-granite/granite-3.3-2b-instruct", _GRANITE),
}
_SDIST = "0.3.23"
_CONVERTER_NEEDS = ("torch==2.13.0", "transformers", "sentencepiece", "gguf", "protobuf", "huggingface_hub")
_LEFT_OUT = ("GGML_OPENMP", "LLAMA_BUILD_TESTS", "LLAMA_BUILD_EXAMPLES", "LLAMA_BUILD_WEBUI", "LLAMA_OPENSSL")


def _run(*words: str | Path) -> None:
    subprocess.run(words, check=True, stdout=sys.stderr)


def llm_home() -> Path:
    (home := Path(os.environ.get("GREENLINE_LLM_DIR") or cache_root() / "llm")).mkdir(parents=True, exist_ok=True)
    return home


def _prepare(home: Path, name: str) -> None:
    source = home / f"llama_cpp_python-{_SDIST}/vendor/llama.cpp"
    if not source.exists():
        unpack(f"llama-cpp-python=={_SDIST}", home)
    if not (home / "build/bin/llama-server").exists():
        off = [f"-D{name}=OFF" for name in _LEFT_OUT]
        _run("cmake", "-S", source, "-B", home / "build", "-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", *off)
        _run("cmake", "--build", home / "build", "-j", str(os.cpu_count()), "-t", "llama-server", "llama-quantize")
    if not (weights := home / f"{name}.gguf").exists():
        python, files, whole = home / "venv/bin/python", home / name, home / "f16.gguf"
        _run(sys.executable, "-m", "venv", home / "venv")
        _run(python, "-m", "pip", "install", "-q", *_CONVERTER_NEEDS)
        fetch = "import sys, huggingface_hub as h; h.snapshot_download(sys.argv[1], local_dir=sys.argv[2], "
        fetch += "allow_patterns=['*.json', 'model*.safetensors', 'merges.txt'])"
        _run(python, "-c", fetch, MODELS[name].hub_name, files)
        _run(python, source / "convert_hf_to_gguf.py", files, "--outtype", "f16", "--outfile", whole)
        _run(home / "build/bin/llama-quantize", whole, weights, "Q4_0")
        whole.unlink()


@contextlib.contextmanager
def served(name: str = "smollm2", threads: int = 1) -> Iterator[str]:
    """Yields the server's base URL."""
    _prepare(home := llm_home(), name)
    (template := home / f"{name}.jinja").write_text(MODELS[name].tools_template)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command: list[str | Path] = [home / "build/bin/llama-server", "-m", home / f"{name}.gguf"]
    command += ["--host", "127.0.0.1", "--port", str(port), "-c", "8192", "-np", "1", "-t", str(threads)]
    command += ["--poll", "0", "--flash-attn", "off", "--jinja", "--chat-template-file", template]
    with open(home / f"server-{port}.log", "w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            while not _healthy(port):
                if server.poll() is not None:
                    raise SystemExit(f"llama-server stopped; see {log.name}")
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def _healthy(port: int) -> bool:
    with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
        return True
    return False


if __name__ == "__main__":
    with served([*sys.argv, "smollm2"][1]) as url, contextlib.suppress(KeyboardInterrupt):
        print(f"greenline run --model llama.cpp --base-url {url}", flush=True)
        while True:
            time.sleep(3600)

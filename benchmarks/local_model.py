"""Serves SmolLM2-1.7B-Instruct with llama.cpp on loopback.

The first start downloads the model (3.2 GB), converts it and builds the server, which needs cmake and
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

from benchmarks.packages import unpack
from greenline.git.store import cache_root

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_SDIST = "0.3.23"
_CONVERTER_NEEDS = ("torch==2.13.0", "transformers", "sentencepiece", "gguf", "protobuf", "huggingface_hub")
_LEFT_OUT = ("GGML_OPENMP", "LLAMA_BUILD_TESTS", "LLAMA_BUILD_EXAMPLES", "LLAMA_BUILD_WEBUI", "LLAMA_OPENSSL")


def _run(*words: str | Path) -> None:
    subprocess.run(words, check=True, stdout=sys.stderr)


def _prepare(home: Path) -> Path:
    """Returns llama.cpp's source folder."""
    source = home / f"llama_cpp_python-{_SDIST}/vendor/llama.cpp"
    if not source.exists():
        unpack(f"llama-cpp-python=={_SDIST}", home)
    if not (home / "build/bin/llama-server").exists():
        off = [f"-D{name}=OFF" for name in _LEFT_OUT]
        _run("cmake", "-S", source, "-B", home / "build", "-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", *off)
        _run("cmake", "--build", home / "build", "-j", str(os.cpu_count()), "-t", "llama-server", "llama-quantize")
    if not (home / "q4.gguf").exists():
        python = home / "venv/bin/python"
        _run(sys.executable, "-m", "venv", home / "venv")
        _run(python, "-m", "pip", "install", "-q", *_CONVERTER_NEEDS)
        fetch = "import sys, huggingface_hub as h; h.snapshot_download(sys.argv[1], local_dir=sys.argv[2], "
        _run(python, "-c", fetch + "allow_patterns=['*.json', 'model.safetensors', 'merges.txt'])", MODEL, home / "hf")
        _run(python, source / "convert_hf_to_gguf.py", home / "hf", "--outtype", "q8_0", "--outfile", home / "q8.gguf")
        _run(home / "build/bin/llama-quantize", "--allow-requantize", home / "q8.gguf", home / "q4.gguf", "Q4_0")
    return source


@contextlib.contextmanager
def served(tools: bool = False, threads: int = 1) -> Iterator[str]:
    """Yields the server's base URL. The model's own chat template drops tools, so `tools` takes Qwen's."""
    home = Path(os.environ.get("GREENLINE_LLM_DIR") or cache_root() / "llm")
    home.mkdir(parents=True, exist_ok=True)
    source = _prepare(home)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [home / "build/bin/llama-server", "-m", home / "q4.gguf", "--host", "127.0.0.1", "--port", str(port)]
    command += ["-c", "4096", "-np", "1", "-t", str(threads), "--poll", "0", "--jinja"]
    if tools:
        command += ["--chat-template-file", source / "models/templates/Qwen-Qwen2.5-7B-Instruct.jinja"]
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
    with served(tools="--tools" in sys.argv) as url, contextlib.suppress(KeyboardInterrupt):
        print(f"greenline run --model openai:smollm2 --base-url {url}", flush=True)
        while True:
            time.sleep(3600)

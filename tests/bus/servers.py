"""A real Redis or Valkey server, for tests."""

import shutil
import socket
import subprocess

from tests.project import need


class RedisServer:
    def __init__(self, folder, *options):
        self._program = "valkey-server" if shutil.which("valkey-server") else "redis-server"
        need(self._program)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}"
        self._words = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(folder), "--save", ""]
        self._words += options or ("--appendonly", "yes", "--appendfsync", "always")

    def start(self):
        self._process = subprocess.Popen([self._program, *self._words], stdout=subprocess.PIPE, text=True)
        assert any("Ready to accept connections" in line for line in self._process.stdout)
        return self

    def kill(self, *error):
        self._process.kill()
        self._process.communicate()

    __enter__, __exit__ = start, kill

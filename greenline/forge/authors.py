"""Finds the features that a request's commits, files and lines belong to."""

import re
from typing import NamedTuple

from greenline.forge.protocol import Line
from greenline.forge.remote import GitRemote
from greenline.gate.landing.message import trailer_name


class Offered(NamedTuple):
    """The commits that `tip` holds and `base` lacks."""

    remote: GitRemote
    base: str
    tip: str

    def trailers(self, name: str, *paths: str) -> dict[str, str]:
        """By commit, newest first, the value of one of Greenline's trailers."""
        shape = f"--format=%H %(trailers:key={trailer_name(name)},valueonly,separator=%x2C)"
        listed = self.remote.run("rev-list", "--no-commit-header", shape, self.tip, f"^{self.base}", "--", *paths)
        rows = (row.partition(" ") for row in listed.stdout.splitlines())
        return {commit: value for commit, _, value in rows if value}

    def features(self, *paths: str) -> list[str]:
        """The features, newest first. With paths, only those that changed one of them."""
        return list(dict.fromkeys(self.trailers("Feature", *paths).values()))

    def features_of_files_in(self, words: str) -> list[str]:
        """The features that changed a file which the words name."""
        changed = self.remote.git("diff", "--name-only", "-z", f"{self.base}...{self.tip}").split("\0")
        named = [path for path in changed if path and re.search(rf"(?<![\w-]){re.escape(path)}(?![\w-])", words)]
        return self.features(*named) if named else []

    def author_of(self, line: Line) -> str | None:
        """The feature that wrote the line, or else the last that changed its file."""
        is_known = re.fullmatch(r"[0-9a-f]+", line.commit) and self.remote.is_ancestor(line.commit, self.tip)
        seen = line.commit if is_known else self.tip
        features, blamed = self._replace(tip=seen).trailers("Feature", line.path), ""
        if line.number:
            blamed = self.remote.run("blame", "--porcelain", f"-L{line.number},+1", seen, "--", line.path).stdout
        return features.get(blamed.partition(" ")[0]) or next(iter(features.values()), None)

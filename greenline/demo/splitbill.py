"""The demo's project: a library that splits a bill."""

from greenline.demo.scripted import load

FILES, script = load("splitbill.toml")

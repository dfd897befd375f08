"""A stand-in for the model providers: a loopback server that follows a script."""

from greenline.testing.script import Reply, Script, Seen, by_feature, call, fail, say
from greenline.testing.server import StandIn

__all__ = ["Reply", "Script", "Seen", "StandIn", "by_feature", "call", "fail", "say"]

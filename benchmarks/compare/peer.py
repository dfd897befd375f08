"""A graph in LangGraph, built as its documentation shows: one node for each task, and joins as list edges."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

from langgraph.graph import END, START, StateGraph

os.environ["LANGSMITH_TRACING"] = "false"


class _State(TypedDict, total=False):
    unused: int


def compiled(needs: Sequence[Sequence[int]], node: Callable[[int], Callable[[Any], Any]]) -> Any:
    """`needs` holds each node's dependencies. There is no checkpointer, which would only slow it."""
    graph, needed = StateGraph(_State), {need for each in needs for need in each}
    for at in range(len(needs)):
        graph.add_node(str(at), node(at))
    for at, each in enumerate(needs):
        graph.add_edge([str(need) for need in each] if each else START, str(at))
        if at not in needed:
            graph.add_edge(str(at), END)
    return graph.compile()

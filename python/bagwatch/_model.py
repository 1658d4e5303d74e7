"""Models: loading, building, importing and saving them."""

import json
from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from bagwatch import _native
from bagwatch._arguments import check_keywords, collect_options, convert_to_json
from bagwatch._errors import emit_warnings
from bagwatch._tables import convert_to_dicts
from bagwatch._types import DateOrder, Names, Path, Paths, Rows

if TYPE_CHECKING:
    import networkx as nx


class Model:
    """An attack graph or a Bayesian network. It is immutable and picklable.

    The arguments are the keys of the model file. `nodes` and `edges` may be frames:

    >>> Model(nodes=[{"id": "web", "external": 0.1}, {"id": "db"}], edges=[{"from": "web", "to": "db", "p": 0.5}])
    <bagwatch.Model: 2 nodes, 1 edge>
    """

    _native_model: _native.Model

    def __init__(self, nodes: Rows, edges: Rows = (), **settings: Any) -> None:
        document = {"version": 1, **settings, "nodes": convert_to_dicts(nodes), "edges": convert_to_dicts(edges)}
        self._native_model = _native.Model.parse(
            json.dumps(document, default=convert_to_json, ensure_ascii=False), "<model>"
        )

    @classmethod
    def _wrap(cls, native_model: _native.Model) -> "Model":
        model = cls.__new__(cls)
        model._native_model = native_model
        return model

    @classmethod
    def from_text(cls, text: str) -> "Model":
        """Reads YAML, JSON, BIF, XMLBIF, XDSL or Hugin NET."""
        return cls._wrap(_native.Model.parse(text, "<model>"))

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> "Model":
        """The inverse of `to_dict`."""
        return cls(**document)

    @classmethod
    def from_networkx(cls, graph: "nx.DiGraph[Any]", **settings: Any) -> "Model":
        """Takes the attributes of the graph, its nodes and its edges as the keys of the model file.

        In an undirected graph, each edge is bidirectional. The edges into a node that has `parents` are ignored.
        """
        nodes = {node: {**attributes, "id": str(node)} for node, attributes in graph.nodes(data=True)}
        edges = [
            {**attributes, "from": str(source), "to": str(target)}
            for source, target, attributes in graph.to_directed(as_view=True).edges(data=True)
            if "parents" not in nodes[target]
        ]
        graph_settings = {key: value for key, value in graph.graph.items() if key != "name"}
        return cls(nodes.values(), edges, **{**graph_settings, **settings})

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        """The node ids, in the order of every array."""
        return tuple(self._native_model.nodes())

    @cached_property
    def states(self) -> dict[str, tuple[str, ...]]:
        """Each node's states. Those of an attack graph are `clean` and `compromised`."""
        return dict(zip(self.nodes, map(tuple, self._native_model.states()), strict=True))

    @cached_property
    def _state_slices(self) -> dict[str, slice]:
        """The slice of each node in an array that concatenates the states of all nodes."""
        offsets = [0, *accumulate(map(len, self.states.values()))]
        return dict(zip(self.nodes, map(slice, offsets, offsets[1:]), strict=True))

    @cached_property
    def _state_count(self) -> int:
        return sum(map(len, self.states.values()))

    def to_dict(self) -> dict[str, Any]:
        """Returns the content of the model file, which can be edited and passed to `from_dict`."""
        document: dict[str, Any] = json.loads(self._native_model.to_json())
        return document

    def to_networkx(self) -> "nx.MultiDiGraph[str]":
        """Returns a graph whose attributes are the keys of the model file.

        An edge between groups becomes one for each pair. These have no `id`, and no longer share a parameter.
        """
        import networkx as nx

        document = self.to_dict()
        graph: nx.MultiDiGraph[str] = nx.MultiDiGraph()
        graph.add_nodes_from((node.pop("id"), node) for node in document.pop("nodes"))
        edges = document.pop("edges", [])
        for source, target, edge_index in self._native_model.links():
            ends, edge = (self.nodes[source], self.nodes[target]), dict(edges[edge_index])
            if (edge.pop("from"), edge.pop("to")) != ends:
                edge.pop("id", None)
            graph.add_edge(*ends, **edge)
        graph.add_edges_from(
            [(parent, node) for node, attributes in graph.nodes(data=True) for parent in attributes.get("parents", ())]
        )
        graph.graph.update(document)
        return graph

    def save(self, path: Path) -> None:
        """Writes the format that the extension names: .yaml, .json, .bif, .bifxml, .xdsl, .net or .dot.

        A different file of that name is kept as `NAME.bak`.
        """
        emit_warnings(self._native_model.save(path))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._native_model.equals(other._native_model)

    def __hash__(self) -> int:
        return hash(self.nodes)

    def __reduce__(self) -> tuple[Callable[[str], "Model"], tuple[str]]:
        return Model.from_text, (self._native_model.to_json().decode(),)

    def __repr__(self) -> str:
        counts = {"node": len(self.nodes), "edge": self._native_model.edge_count()}
        summary = ", ".join(f"{count} {noun}{'s' * (count != 1)}" for noun, count in counts.items() if count)
        return f"<bagwatch.Model: {summary}>"


def get_native_model(model: Model) -> _native.Model:
    """Unwraps `model`, after checking its type."""
    if not isinstance(model, Model):
        raise TypeError(f"expected a Model, not {type(model).__name__}; read a file with bagwatch.load")
    return model._native_model


def load(path: Path) -> Model:
    """Reads a model file, or a network in BIF, XMLBIF, XDSL or Hugin NET. It may be gzipped."""
    return Model._wrap(_native.Model.load(path))


@check_keywords
def import_model(
    sources: Paths,
    *,
    output: Path | None = None,
    reach: Path | None = None,
    epss: Path | None = None,
    kev: Path | None = None,
    home: Names | None = None,
    replace: bool = False,
    step: str | timedelta | None = None,
    attempts_per_day: float | None = None,
    outside_per_day: float | None = None,
    unseen_per_day: float | None = None,
    input_format: str | None = None,
    timezone: str | None = None,
    date_order: DateOrder = None,
    year: int | None = None,
    mapping: Paths | None = None,
) -> Model:
    """Builds a model from scans, a MulVAL graph, a BloodHound collection or alert logs.

    With `output` it is also saved there, and keeps the edits that were made to that file since the last import,
    unless `replace` is true.

    Each keyword is an option of `bagwatch import`, and None selects its default.
    """
    model, warnings = _native.import_model(collect_options(locals()))
    emit_warnings(warnings)
    return Model._wrap(model)

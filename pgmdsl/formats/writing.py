"""Writing a network to a file, in the format that the file's ending names."""

import gzip
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path

import numpy as np

from pgmdsl.diagnostics import Diagnostic, counted, error, listing
from pgmdsl.files import format_of, replacing, unzipped
from pgmdsl.formats import MODULES, flat, uai, uai_evidence
from pgmdsl.formats.evidence import without_evidence
from pgmdsl.model.imported import TableNetwork, TableNode


def write_network(path: Path, tables: TableNetwork) -> Sequence[Diagnostic]:
    """Returns what the file leaves out, if anything."""
    ending = format_of(path)
    if ending == ".pgm":
        save_texts({path: flat.write(tables)})
        return []
    if ending not in MODULES:
        hint = f"end its name in {listing([*MODULES, '.pgm'])}, with .gz after it to compress"
        raise error(None, f"cannot tell the format of {path}", hint)
    if not tables.nodes:
        raise error(None, f"cannot write {path}: the network has no variables", "give the data that its plates need")
    network, left_out = without_evidence(tables, keep_findings=ending == ".uai")
    notes = _write_uai(path, network) if ending == ".uai" else _write_directed(path, network)
    if left_out:
        message = f"{path} has the network but not its evidence: the format has no place for {left_out}"
        notes.append(Diagnostic(None, message, "a flat `.pgm` file keeps all evidence", "warning"))
    return notes


def _write_directed(path: Path, network: TableNetwork) -> list[Diagnostic]:
    ending = format_of(path)
    for factor in network.factors:
        message = (
            f"a {ending} file holds only a Bayesian network, and this one has {counted(len(network.factors), 'factor')}"
            + (f", such as the one over {listing(factor.scope)}" if factor.scope else "")
        )
        raise error(factor.span, message, "write a `.uai` or a flat `.pgm` file, which can hold factors")
    nodes = list(map(_uniform_if_free, network.nodes))
    save_texts({path: import_module(f"pgmdsl.formats.{MODULES[ending]}").write(TableNetwork(nodes))})
    return []


def _uniform_if_free(node: TableNode) -> TableNode:
    return node._replace(table=np.full(len(node.states), 1 / len(node.states))) if node.table is None else node


def _write_uai(path: Path, network: TableNetwork) -> list[Diagnostic]:
    texts: dict[Path, Iterable[str]] = {path: uai.write(network)}
    if network.findings:
        texts[path.with_name(f"{unzipped(path).name}.evid")] = uai_evidence.write(network)
    save_texts(texts)
    if all(node.name == f"X{place}" for place, node in enumerate(network.nodes)):
        return []
    numbering = listing([f"X{place} is {node.name}" for place, node in enumerate(network.nodes[:2])])
    hint = f"variables and values are numbered in order: {numbering}, …"
    return [Diagnostic(None, f"wrote {listing(texts)}; the format has no place for names", hint, "note")]


def save_texts(texts: dict[Path, Iterable[str]]) -> None:
    """No file is replaced until all are written."""
    with ExitStack() as stack:
        for path, pieces in texts.items():
            with stack.enter_context(replacing(path)).open("wb") as file:
                packed = gzip.GzipFile("", "wb", 6, file, mtime=0) if unzipped(path) != path else file
                with TextIOWrapper(packed, "utf-8", newline="\n") as text:
                    text.writelines(pieces)

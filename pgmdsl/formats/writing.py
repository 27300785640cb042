"""Writing a network to a file, in the format that the file's ending names."""

import gzip
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path

from pgmdsl.diagnostics import Diagnostic, counted, error, listing
from pgmdsl.files import format_of, replacing, unzipped
from pgmdsl.formats import MODULES, flat, uai, uai_evidence
from pgmdsl.formats.weights import uniform_if_free
from pgmdsl.model.imported import TableNetwork
from pgmdsl.model.numbered import NumberedNetwork, numbered, without_evidence


def write_network(path: Path, tables: TableNetwork | NumberedNetwork) -> Sequence[Diagnostic]:
    """Returns what the file leaves out, if anything."""
    ending, tables = format_of(path), numbered(tables)
    if ending == ".pgm":
        save_texts({path: flat.write(tables)})
        return []
    if ending not in MODULES:
        hint = f"end its name in {listing([*MODULES, '.pgm'])}, with .gz after it to compress"
        raise error(None, f"cannot tell the format of {path}", hint)
    if not tables.names:
        raise error(None, f"cannot write {path}: the network has no variables", "give the data that its plates need")
    network, left_out = without_evidence(tables, keep_findings=ending == ".uai")
    notes = _write_uai(path, network) if ending == ".uai" else _write_directed(path, network)
    if left_out:
        message = f"{path} has the network but not its evidence: the format has no place for {left_out}"
        notes.append(Diagnostic(None, message, "a flat `.pgm` file keeps all evidence", "warning"))
    return notes


def _write_directed(path: Path, network: NumberedNetwork) -> list[Diagnostic]:
    ending, factors = format_of(path), network.factors
    if first := next(factors._replace(scopes=factors.scopes[:1]).listed(network.names), None):
        (scope, table), count = first, counted(len(factors.scopes), "factor")
        message = f"a {ending} file holds only a Bayesian network, and this one has {count}"
        message += f", such as the one over {listing(scope)}" if scope else ""
        raise error(table.span, message, "write a `.uai` or a flat `.pgm` file, which can hold factors")
    network = network._replace(nodes=network.nodes.changed(uniform_if_free))
    save_texts({path: import_module(f"pgmdsl.formats.{MODULES[ending]}").write(network)})
    return []


def _write_uai(path: Path, network: NumberedNetwork) -> list[Diagnostic]:
    texts: dict[Path, Iterable[str]] = {path: uai.write(network)}
    if len(network.findings.variables):
        texts[path.with_name(f"{unzipped(path).name}.evid")] = uai_evidence.write(network)
    save_texts(texts)
    if all(name == f"X{place}" for place, name in enumerate(network.names)):
        return []
    numbering = listing([f"X{place} is {name}" for place, name in enumerate(network.names[:2])])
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

"""Other tools' network formats. A format's module is imported only when a file needs it."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from pgmdsl.files import format_of
from pgmdsl.model.imported import TableNetwork

# For each ending, the module that has its `read` and `write`.
MODULES = {
    ".bif": "bif",
    ".xmlbif": "xmlbif",
    ".bifxml": "xmlbif",
    ".xml": "xmlbif",
    ".net": "net",
    ".xdsl": "xdsl",
    ".uai": "uai",
}
_READERS = {**MODULES, ".evid": "uai_evidence"}


def is_network_file(path: Path) -> bool:
    return format_of(path) in _READERS


def read_networks(paths: Sequence[Path]) -> TableNetwork:
    """Everything in these files, as one network. Whether it has a directed cycle is left to the caller."""
    networks = [import_module(f"{__name__}.{_READERS[format_of(path)]}").read(path) for path in paths]
    return TableNetwork(
        [node for network in networks for node in network.nodes],
        [factor for network in networks for factor in network.factors],
        [finding for network in networks for finding in network.findings],
        [program for network in networks for program in network.programs],
    )

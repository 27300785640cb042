"""What a session holds. Each change makes a new state, and takes effect only once it has succeeded."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pgmdsl.api import Answer, Model, Network
from pgmdsl.api.loading import load_sources
from pgmdsl.api.options import settings_of
from pgmdsl.api.outputs import checked_output
from pgmdsl.arrays import Ints
from pgmdsl.check.sources import Parsed
from pgmdsl.diagnostics import PgmError, Source, error
from pgmdsl.files import is_data
from pgmdsl.infer import exact
from pgmdsl.query.results import Result
from pgmdsl.repl.ledgers import Amendment, GroundLedger, Ledger, TemplateLedger
from pgmdsl.syntax import tree
from pgmdsl.syntax.parser import parse_program, parse_statement

INPUT = "<input>"
_SETTING = re.compile(r"\s*set\s+(\w+)[^\n;]*$")
_QUICK_SECONDS = 0.25  # a query this quick is asked again under the earlier evidence, to show the change
_MOST_REPLACED = 1000
_MOST_UNDONE = 100
_MOST_ANSWERS_KEPT = 32


@dataclass
class State:
    files: tuple[Path, ...]
    typed: tuple[Source, ...]  # declarations, facts and settings
    steps: int | None
    amendments: tuple[Amendment, ...]
    parsed: Parsed
    model: Model
    networks: tuple[Network, Network] | None = None  # before and after the amendments; ground when first needed
    ledger: Ledger = field(default_factory=GroundLedger)  # how the amendments' variables are numbered

    @property
    def data(self) -> list[Path]:
        return [path for path in self.files if is_data(path)]


@dataclass
class _Asked:
    """A network, and the last answers that it gave."""

    network: Network
    answers: dict[str, Result] = field(default_factory=dict)


class Session:
    def __init__(self) -> None:
        self.state = State((), (), None, (), {}, load_sources([]))
        self.queries: dict[str, None] = {}
        self.options: dict[str, Any] = {}  # for `Network.query`: method, memory, time and seed
        self._undoable: list[tuple[str, State]] = []
        self._memo = exact.Memo()
        self._now: _Asked | None = None
        self._before: _Asked | None = None  # as it was before the evidence last moved

    @property
    def memory(self) -> int | str | None:
        return self.options.get("memory")

    @property
    def inputs(self) -> list[Path]:
        return [*self.state.files, *self.state.model.files]

    def require_new(self, path: Path) -> None:
        """That writing there loses no input, and nothing that may have been written by hand."""
        if checked_output(path, self.inputs).suffix.lower() == ".pgm" and path.exists():
            raise error(None, f"{path} is left as it is, because it may be a model", "write under a new name")

    def _commit(self, what: str, state: State) -> None:
        self._undoable = [*self._undoable[-_MOST_UNDONE:], (what, self.state)]
        self._move_to(state)

    def _move_to(self, state: State) -> None:
        old, new = self.state.networks, state.networks
        if old and new and old[0] is new[0]:
            self._before = self._now if self._now and self._now.network is old[1] else _Asked(old[1])
        else:
            self._before = None
            self.state.networks = None  # undoing grounds again, so that old networks do not fill the memory
            for _, earlier in self._undoable:
                earlier.networks = None
        self.state = state

    def undo(self) -> str:
        if not self._undoable:
            raise error(None, "there is nothing to undo", "`:undo` takes back a statement, a retraction or a load")
        what, state = self._undoable.pop()
        self._move_to(state)
        return what

    def open(self, files: Sequence[str], settings: Sequence[str], steps: int | None) -> None:
        """Start from a command line. The files stay even if they have errors, for `:reload` once they are mended."""
        typed = tuple(Source("--set", f"set {setting}") for setting in settings)
        self.state = replace(self.state, files=tuple(map(Path, files)), typed=typed, steps=steps)
        self.reload()
        self._undoable = []

    def _rebuild(self, what: str, state: State) -> None:
        model = load_sources([*(path for path in state.files if not is_data(path)), *state.typed], (), state.parsed)
        self._commit(what, replace(state, model=model, networks=None))

    def load(self, paths: Sequence[Path]) -> None:
        for path in (path for path in paths if not path.exists()):
            raise error(None, f"there is no file {path}", "Tab completes paths")
        files = tuple(dict.fromkeys([*self.state.files, *paths]))
        self._rebuild(
            f":load {' '.join(map(str, paths))}", replace(self.state, files=files, parsed=dict(self.state.parsed))
        )

    def reload(self) -> None:
        self._rebuild(":reload", replace(self.state, parsed={}))

    def set_steps(self, steps: int) -> None:
        state = replace(self.state, steps=steps, networks=None)
        _ground(state)
        self._commit(f":steps {steps}", state)

    def declare(self, texts: Sequence[str], in_place_of_last: bool = False) -> list[str]:
        """Add statements. One that declares a name again takes the earlier one's place; returns those names."""
        sources = [Source(INPUT, text) for text in texts]
        new_names = {name for source in sources for name in _declared(parse_program(source))}
        kept, replaced = [], []
        for source in self.state.typed[:-1] if in_place_of_last else self.state.typed:
            names = set(_declared(parse_program(source)))
            setting = _SETTING.match(source.text)
            if names and names <= new_names:
                replaced += sorted(name for _, name in names)
            elif not (setting and (False, setting[1]) in new_names):
                kept.append(source)
        self._rebuild(texts[-1], replace(self.state, typed=(*kept, *sources)))
        return replaced

    @property
    def network(self) -> Network:
        return _ground(self.state)[1]

    def amend(self, statement: tree.Evidence | tree.Retract) -> None:
        """New evidence on a variable takes the place of the old. The network is not ground again."""
        base, network = _ground(self.state)
        ledger = self.state.ledger
        new = ledger.applied(statement, network)
        freed = new.variables[np.isin(new.variables, ledger.with_evidence(network))]
        if isinstance(statement, tree.Retract) and not len(freed):
            hint = "`:evidence` lists it; a condition goes by its number"
            raise error(statement.span, "there is no evidence on this", hint)
        amendments = self.state.amendments
        if isinstance(statement, tree.Retract) or 0 < len(freed) <= _MOST_REPLACED:
            retraction = statement if isinstance(statement, tree.Retract) else _retraction(ledger.names(freed, network))
            amendments = _freeing(amendments, Amendment(retraction, freed), ledger.with_evidence(base))
            network = network.amended(retraction)
        if isinstance(statement, tree.Evidence):
            amendments, network = (*amendments, new), network.amended(statement)
        self._commit(statement.span.text, replace(self.state, amendments=amendments, networks=(base, network)))

    def withdraw(self, places: Sequence[int]) -> None:
        """Take back typed amendments by their places in the list."""
        kept = tuple(each for place, each in enumerate(self.state.amendments) if place not in places)
        state = replace(self.state, amendments=kept, networks=None)
        if self.state.networks:
            try:
                _amend(state, self.state.networks[0])
            except PgmError as failure:
                hint = "this relies on what you would take back: give its number too"
                raise PgmError(*(each._replace(hint=hint) for each in failure.diagnostics)) from None
        self._commit(":retract", state)

    def _network_for(self, query: tree.Query) -> Network:
        """A model that cannot be ground may still answer some queries."""
        try:
            return self.network
        except PgmError:
            if self.state.amendments:
                raise
        return self.state.model.ground_for([query], self.state.data, {}, self.state.steps)

    def ask(self, query: tree.Query) -> tuple[Answer, Result | None]:
        """The answer, and what it was before the evidence last moved, if that is at hand."""
        network, start = self._network_for(query), time.perf_counter()
        settings = settings_of(**self.options)._replace(memo=self._memo)
        answer = network.answer(query, settings)
        is_quick, text = time.perf_counter() - start < _QUICK_SECONDS, answer.query
        self._now = self._now if self._now and self._now.network is network else _Asked(network)
        self._now.answers = dict([*self._now.answers.items(), (text, answer.content)][-_MOST_ANSWERS_KEPT:])
        self.queries[text] = None
        if self._before is None:
            return answer, None
        if text not in self._before.answers and is_quick and not text.startswith("map"):
            try:
                self._before.answers[text] = self._before.network.answer(query, settings).content
            except PgmError:
                return answer, None
        return answer, self._before.answers.get(text)


def _ground(state: State) -> tuple[Network, Network]:
    if state.networks:
        return state.networks
    base = state.model.ground(*state.data, steps=state.steps)
    state.ledger = GroundLedger() if base.instance.is_ground else TemplateLedger()
    return _amend(state, base)


def _amend(state: State, base: Network) -> tuple[Network, Network]:
    network, amendments = base, []
    for number, amendment in enumerate(state.amendments, 1):
        try:
            amendments.append(state.ledger.applied(amendment.statement, network))
            network = network.amended(amendment.statement)
        except PgmError as failure:
            hint = f"this was typed earlier, and no longer fits: `:retract {number}` takes it back"
            raise PgmError(*(each._replace(hint=hint) for each in failure.diagnostics)) from None
    state.amendments, state.networks = tuple(amendments), (base, network)
    return state.networks


def _freeing(amendments: Sequence[Amendment], retraction: Amendment, in_files: Ints) -> tuple[Amendment, ...]:
    """Without the evidence that a retraction wholly undoes, and with the retraction only if it still has work to do."""
    freed = set(retraction.variables.tolist())
    stated, kept = set(in_files[np.isin(in_files, retraction.variables)].tolist()), []
    for each in amendments:
        own = set(each.variables.tolist())
        if isinstance(each.statement, tree.Retract):
            stated -= own
        elif own <= freed and not each.has_condition:
            continue
        else:
            stated |= own & freed
        kept.append(each)
    return (*kept, retraction) if stated else tuple(kept)


def _retraction(names: Sequence[str]) -> tree.Retract:
    statement = parse_statement(Source(INPUT, f"retract {', '.join(names)}"))
    assert isinstance(statement, tree.Retract)
    return statement


def _declared(statements: Sequence[tree.Statement]) -> Iterator[tuple[bool, str]]:
    """The names, each with whether it is a type's."""
    for statement in tree.nested(statements):
        if isinstance(name := getattr(statement, "name", None), tree.Name):
            yield isinstance(statement, tree.Class | tree.TypeAliasOf), name.text

"""Names that a format cannot spell: a safe identifier stands in, and a property keeps the true name."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from urllib.parse import unquote

import numpy as np

from pgmdsl.arrays import Array
from pgmdsl.formats.rendering import Names, optional
from pgmdsl.model.numbered import NumberedNetwork, States, objects

NAME_PROPERTY, STATES_PROPERTY = "pgm_name", "pgm_states"

# Words that some tool's BIF or NET parser does not take as a name.
_KEYWORDS = frozenset(
    "network variable probability property type discrete default table "  # noqa: SIM905
    "net node potential data states continuous decision utility function class instance temporal".split()
)
_BLANKED = bytes(byte if chr(byte).isalnum() or byte in b"_\n" else ord(" ") for byte in range(256))
_NEEDS_ESCAPE = re.compile(r"[^\w (),.'<>+:-]|\A | \Z|(?<= ) ")
_PLAIN = re.compile(r"[\w(),.'<>+:-]++(?: [\w(),.'<>+:-]++)*+")  # much quicker to match than the other is to seek


def is_identifier(name: str) -> bool:
    return name.isidentifier() and name.isascii() and name[0] != "_" and name not in _KEYWORDS


class Spelling:
    """A network's variables as one format writes them."""

    def __init__(
        self, network: NumberedNetwork, is_safe_name: Callable[[str], object], is_safe_state: Callable[[str], object]
    ) -> None:
        self._nodes, self._true_names = network.nodes, objects(network.names)
        self.states = cache(lambda states: _identifiers(states, is_safe_state, "s"))
        self.names = Names(_identifiers(network.names, is_safe_name, "v"))
        self.is_renamed = self.names.column != self._true_names

    @cached_property
    def escaped_names(self) -> Array:
        """The true name of each variable that is renamed, and else nothing."""
        texts = np.full(len(self._true_names), "", object)
        texts[self.is_renamed] = objects(map(escaped, self._true_names[self.is_renamed].tolist()))
        return texts

    def declared(self, text: Callable[[Sequence[str]], str]) -> Array:
        """For each variable, the text for its states."""
        return self._by_states(lambda states: text(self.states(states)))

    def properties(self, form: str, quote: Callable[[str], str] = str) -> list[Array]:
        """Columns that keep the true names. `form` has a `{}` for the key, and then one for the value."""

        def of_states(states: States) -> str:
            pairs = "|".join(
                f"{safe}:{escaped(true)}" for safe, true in zip(self.states(states), states) if safe != true
            )
            return pairs and form.format(STATES_PROPERTY, quote(pairs))

        before, after = form.replace("{}", NAME_PROPERTY, 1).split("{}")
        names = objects(map(quote, self.escaped_names.tolist()))
        return [optional(self.is_renamed, before), names, optional(self.is_renamed, after), self._by_states(of_states)]

    def _by_states(self, text: Callable[[States], str]) -> Array:
        once = cache(text)
        return self._nodes.each(lambda table: once(table.axes[-1]))


def _identifiers(names: Sequence[str], is_safe: Callable[[str], object], prefix: str) -> list[str]:
    spelled, is_unsafe = objects(names), ~objects(map(is_safe, names)).astype(bool)
    stems = _stems(spelled[is_unsafe].tolist(), prefix)
    taken = dict.fromkeys(spelled[~is_unsafe].tolist(), 1)
    if len({*stems, *taken}) < len(names):
        stems = [_unused(stem, taken) for stem in stems]
    spelled[is_unsafe] = objects(stems)
    return spelled.tolist()


def _stems(names: list[str], prefix: str) -> list[str]:
    """The names are worked on as the lines of one text, since there may be millions."""
    text = "\n".join([name.replace("\n", " ") for name in names]).encode("ascii", "replace").translate(_BLANKED)
    while b"  " in text:
        text = text.replace(b"  ", b" ")
    stems = [stem.strip("_") for stem in text.decode().replace(" ", "_").split("\n")] if names else []
    return [stem if stem[:1].isalpha() and stem not in _KEYWORDS else prefix + stem for stem in stems]


def _unused(stem: str, taken: dict[str, int]) -> str:
    """`stem`, or else `stem_2` and so on, which is then taken. `taken` holds the last number tried for each."""
    name = stem
    while name in taken:
        taken[stem] += 1
        name = f"{stem}_{taken[stem]}"
    taken[name] = 1
    return name


def escaped(name: str) -> str:
    """With `%3B` for `;` and the like, as in a URL: the formats have no escapes that all tools read."""
    if _PLAIN.fullmatch(name):
        return name
    return _NEEDS_ESCAPE.sub(lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), name)


def true_name(name: str, properties: Mapping[str, str]) -> str:
    return unquote(properties.get(NAME_PROPERTY, "")) or name


def true_states(states: tuple[str, ...], properties: Mapping[str, str]) -> tuple[str, ...]:
    """Found by identifier, so they stay right after another tool has reordered or added states."""
    if STATES_PROPERTY not in properties:
        return states
    by_identifier = _true_by_identifier(properties[STATES_PROPERTY])
    return tuple([by_identifier.get(state, state) for state in states])


@lru_cache(256)
def _true_by_identifier(pairs: str) -> dict[str, str]:
    return {safe: unquote(true) for safe, _, true in (pair.partition(":") for pair in pairs.split("|")) if true}

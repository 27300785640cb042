"""What is legal, and probably not meant."""

import re
from collections.abc import Collection, Iterator, Sequence

from pgmdsl.check.program import Program
from pgmdsl.diagnostics import Diagnostic, Span
from pgmdsl.editor.symbols import DECLARATIONS, kind_of
from pgmdsl.model import expressions as ex
from pgmdsl.syntax import tree
from pgmdsl.syntax.runs import NAME


def likely_slips(program: Program, files: Collection[str]) -> list[Diagnostic]:
    """Only those in these files: what they import is a library, which need not all be used."""
    own = [each for each in program.statements if each.span.source.name in files]
    found = [*_unused_variables(own), *_untouched_attributes(program, files)]
    if program.template.attributes:  # Without any, the files are a library themselves.
        found += _unused_declarations(own, program.statements)
    return sorted(found, key=lambda each: (each.span.source.name, each.span.start) if each.span else ())


def _warning(span: Span, message: str, hint: str) -> Diagnostic:
    return Diagnostic(span, message, hint, "warning")


def _words(root: object) -> Iterator[str]:
    for node in tree.walk(root, skipping=tree.Number):
        if type(node) is tree.Name:
            yield node.text
        elif type(node) is tree.Run:
            yield from (word.strip("`") for word in set(re.findall(f"#.*|{NAME}", node.span.text)))


def _unused_variables(statements: Sequence[tree.Statement]) -> Iterator[Diagnostic]:
    modelling = [each for each in statements if isinstance(each, tree.Plate | tree.Component | tree.BlockDef)]
    for plate in (node for node in tree.walk(modelling) if isinstance(node, tree.Plate)):
        if any(isinstance(each, tree.Use) for each in tree.nested(plate.body)):
            continue  # A spliced block takes every variable without naming it.
        used = set(_words((plate.guard, plate.body)))
        for name in (binder.name for binder in plate.binders if binder.name.text not in used):
            hint = "the plate's factors are repeated for each of its values; remove it, or use it"
            yield _warning(name.span, f"the plate variable `{name.text}` is never used", hint)


def _unused_declarations(own: Sequence[tree.Statement], everything: Sequence[tree.Statement]) -> Iterator[Diagnostic]:
    declared = {
        id(each): each for each in own if isinstance(each, DECLARATIONS) and not isinstance(each, tree.Attribute)
    }
    unused = {each.name.text for each in declared.values()} - {"Time"}
    for each in everything:
        if unused and not (isinstance(each, tree.Set) and isinstance(each.value, tree.Run)):
            unused.difference_update(_words(each[2:] if id(each) in declared or isinstance(each, tree.Set) else each))
    for each in declared.values():
        if each.name.text in unused and not (isinstance(each, tree.Class) and each.parent):
            hint = "remove it, or look for a misspelling where it was meant to be used"
            yield _warning(each.name.span, f"the {kind_of(each)} `{each.name.text}` is never used", hint)


def _untouched_attributes(program: Program, files: Collection[str]) -> Iterator[Diagnostic]:
    template = program.template
    touched = {
        *(cpd.attribute for cpd in template.cpds),
        *ex.attributes_read(*(each.value for each in template.factors)),
    }
    imported = {node.name for node in template.imported.nodes}
    for attribute in template.attributes:
        if attribute not in touched and attribute.name not in imported and attribute.span.source.name in files:
            message = f"`{attribute.name}` has no CPD and no factor reads it, so all its values are equally likely"
            yield _warning(attribute.span, message, "give it a distribution with `~`, or a factor")

"""Imports point one way."""

import re

import pytest
from support import ROOT

MAY_IMPORT = {
    "syntax": set(),
    "model": set(),
    "network": set(),
    "infer": {"network"},
    "relational": {"model"},
    "formats": {"model"},
    "check": {"syntax", "model", "relational", "formats"},
    "data": {"model", "relational"},
    "ground": {"model", "relational", "data", "network", "infer"},
    "query": {"model", "relational", "data", "network", "infer", "ground"},
    "text": {"query"},
}
BELOW_ENGINES = {*MAY_IMPORT["query"], "query"}
MAY_IMPORT["lifted"] = MAY_IMPORT["continuous"] = BELOW_ENGINES
MAY_IMPORT["temporal"] = {*BELOW_ENGINES, "continuous"}
MAY_IMPORT["statespace"] = {*BELOW_ENGINES, "continuous", "temporal"}
MAY_IMPORT["analysis"] = MAY_IMPORT["information"] = {*BELOW_ENGINES, "continuous", "analysis"}
MAY_IMPORT["cases"] = MAY_IMPORT["learn"] = {*BELOW_ENGINES, "continuous", "temporal", "statespace", "cases"}
STAGES = {*MAY_IMPORT, "api", "draw", "cli", "repl", "magic", "editor"}


@pytest.mark.parametrize("stage", MAY_IMPORT)
def test_a_stage_imports_only_those_below_it(stage):
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "pgmdsl" / stage).rglob("*.py"))
    imported = set(re.findall(r"(?:from|import) pgmdsl(?:\.| import )(\w+)", source))
    assert imported & STAGES <= MAY_IMPORT[stage] | {stage}
    assert not re.search(r"\bprint\(", source)

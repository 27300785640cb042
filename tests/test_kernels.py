"""When kernels compile, and what their cache may hold."""

import numba
import pytest
from support import in_a_process

import pgmdsl
from pgmdsl import kernels
from pgmdsl.kernels import ahead, cache

HELPER = """
from pgmdsl.kernels import helper

@helper
def answer():
    return {}
"""

KERNEL = """
from pgmdsl.kernels import Kernel
from toy.inner import answer

@Kernel
def ask():
    return answer()
"""

ASK = """
from pgmdsl import progress
from toy.outer import ask

with progress.listening(lambda _: print("compiling")):
    print(ask.sized(1e9)())
"""


def write_toy(folder, answer):
    (folder / "toy").mkdir(exist_ok=True)
    (folder / "toy/inner.py").write_text(HELPER.format(answer))
    (folder / "toy/outer.py").write_text(KERNEL)


def test_small_job_does_not_import_numba(tmp_path):
    script = """
import sys
from test_infer import check_against_enumeration, random_case
check_against_enumeration(*random_case(1, 5, 2))
print("numba" in sys.modules)
"""
    assert in_a_process(script, tmp_path) == ["False"]


def test_cache_is_used_until_a_helper_changes_or_it_is_damaged(tmp_path):
    folder = tmp_path / "cache"
    write_toy(tmp_path, 1)
    assert in_a_process(ASK, tmp_path, XDG_CACHE_HOME=str(folder)) == ["compiling", "1"]
    assert in_a_process(ASK, tmp_path, XDG_CACHE_HOME=str(folder)) == ["1"]
    write_toy(tmp_path, 2)
    assert in_a_process(ASK, tmp_path, XDG_CACHE_HOME=str(folder)) == ["compiling", "2"]
    for path in folder.rglob("*.nb?"):
        path.write_bytes(b"")
    assert in_a_process(ASK, tmp_path, XDG_CACHE_HOME=str(folder))[-1] == "2"


def test_runs_without_a_writable_cache(tmp_path):
    write_toy(tmp_path, 1)
    (tmp_path / "file").touch()
    assert in_a_process(ASK, tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "file")) == ["compiling", "1"]
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_kernel_that_a_worker_compiled_is_loaded(tmp_path):
    write_toy(tmp_path, 1)
    worker = "from pgmdsl.kernels import calls_of, compiling; from toy.outer import ask\n"
    worker += "compiling.fill_cache(*calls_of(lambda: ask.sized(1)()))"
    in_a_process(worker, tmp_path, XDG_CACHE_HOME=str(tmp_path))
    assert in_a_process(ASK, tmp_path, XDG_CACHE_HOME=str(tmp_path)) == ["1"]


def test_a_held_lock_is_not_waited_on_for_ever(tmp_path):
    with cache.locked(tmp_path, 0) as first, cache.locked(tmp_path, 0.01) as second:
        assert (first, second) == (True, False)
    with cache.locked(tmp_path, 0) as again:
        assert again


RING = """
type Place = 0..20
plate i: Place { attribute On(i): {no, yes} }
plate i: Place, j: Place where i < j { feature 0.02 * (On(i) == On(j)) }
observe On(0) = no
"""
WEATHER = """
plate t: Time {
  attribute On(t): Bool ~ Bernoulli(if first(t) then 0.5 else if On(t - 1) then 0.7 else 0.3)
  attribute Seen(t): Bool ~ Bernoulli(if On(t) then 0.9 else 0.2)
}
observe Seen(0) = true; observe Seen(5) = false
"""


@pytest.mark.parametrize(
    ("package", "model", "options"),
    [
        ("pgmdsl.infer", WEATHER, {"method": "exact"}),
        ("pgmdsl.infer.approximate", RING, {"method": "bp", "memory": "1KB"}),
        ("pgmdsl.temporal", WEATHER, {"method": "interface"}),
    ],
    ids=["exact", "bp", "interface"],
)
def test_a_rehearsal_calls_most_kernels_of_another_model_with_the_same_types(package, model, options):
    def signatures(calls):
        own = [call for call in calls if call.function.__module__.rpartition(".")[0] == package]
        return {call.function: [*map(numba.typeof, call.arguments)] for call in own}

    needed = signatures(kernels.calls_of(lambda: pgmdsl.loads(model).ground().query("P(On)", **options)))
    prepared = {kernel: types for kernel, types in signatures(ahead.rehearsed(package)).items() if kernel in needed}
    assert len(prepared) > len(needed) / 2
    assert prepared == {kernel: needed[kernel] for kernel in prepared}

"""Importing this teaches numba the functions of `simd.py`."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from pgmdsl.kernels import simd
from pgmdsl.kernels.simd import WIDTH

_VECTOR, _INDEX = ir.VectorType(ir.DoubleType(), WIDTH), ir.IntType(32)
_PackType: Any = type("_PackType", (types.Type,), {"__module__": __name__})
_PACK = _PackType("Pack")
register_model(_PackType)(lambda manager, own: models.PrimitiveModel(manager, own, _VECTOR))


def _code_of(function: Callable[..., Any], result: Any) -> Callable[[Any], Any]:
    """The decorated function emits the code. It gets an array as its address, and any integer in 64 bits."""

    def register(emit: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def plain(type_: Any, value: Any) -> Any:
                if isinstance(type_, types.Array):
                    return context.make_array(type_)(context, builder, value).data
                return context.cast(builder, value, type_, types.intp) if isinstance(type_, types.Integer) else value

            return emit(builder, *map(plain, signature.args, values)) or context.get_dummy_value()

        def typer(*arguments: Any) -> Any:
            return result

        typer.__wrapped__ = function  # type: ignore[attr-defined]  # numba takes the parameters from this
        type_callable(function)(lambda _: typer)
        lower_builtin(function, types.VarArg(types.Any))(lower)
        return emit

    return register


def _pack_of(builder: Any, numbers: list[Any]) -> Any:
    vector = ir.Constant(_VECTOR, None)
    for place, number in enumerate(numbers):
        vector = builder.insert_element(vector, number, _INDEX(place))
    return vector


@_code_of(simd.load, _PACK)
def _load(builder: Any, array: Any, first: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(array, [first]), _VECTOR.as_pointer()), align=8)


@_code_of(simd.store, types.none)
def _store(builder: Any, array: Any, first: Any, numbers: Any) -> None:
    if isinstance(element := array.type.pointee, ir.IntType):
        numbers = builder.trunc(builder.fptosi(numbers, ir.VectorType(_INDEX, WIDTH)), ir.VectorType(element, WIDTH))
    builder.store(numbers, builder.bitcast(builder.gep(array, [first]), numbers.type.as_pointer()), align=1)


@_code_of(simd.gather, _PACK)
def _gather(builder: Any, array: Any, start: Any, places: Any, first: Any) -> Any:
    cells, own = builder.gep(array, [start]), builder.gep(places, [first])
    indices = (builder.load(builder.gep(own, [_INDEX(place)])) for place in range(WIDTH))
    return _pack_of(builder, [builder.load(builder.gep(cells, [index])) for index in indices])


@_code_of(simd.spread, _PACK)
def _spread(builder: Any, number: Any) -> Any:
    first = _pack_of(builder, [number])
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INDEX, WIDTH), None))


@_code_of(simd.plus, _PACK)
def _plus(builder: Any, first: Any, second: Any) -> Any:
    return builder.fadd(first, second, flags=["contract"])


@_code_of(simd.times, _PACK)
def _times(builder: Any, first: Any, second: Any) -> Any:
    return builder.fmul(first, second, flags=["contract"])


@_code_of(simd.plus_scaled, _PACK)
def _plus_scaled(builder: Any, start: Any, factor: Any, numbers: Any) -> Any:
    return _plus(builder, start, _times(builder, _spread(builder, factor), numbers))


@_code_of(simd.total, types.float64)
def _total(builder: Any, numbers: Any) -> Any:
    half = WIDTH
    while half := half // 2:
        other = ir.Constant(ir.VectorType(_INDEX, WIDTH), [place ^ half for place in range(WIDTH)])
        numbers = builder.fadd(numbers, builder.shuffle_vector(numbers, numbers, other))
    return builder.extract_element(numbers, _INDEX(0))


@_code_of(simd.where_greater, _PACK)
def _where_greater(builder: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), then, otherwise)

"""Sixteen numbers side by side, for compiled kernels. numba does not vectorise loops as short as a chain's states."""

from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic, models, register_model

WIDTH = 16
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX = ir.IntType(32)

_LanesType: Any = type("Lanes", (types.Type,), {"__module__": __name__, "__qualname__": "_LanesType"})
_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, own: models.PrimitiveModel(manager, own, _VECTOR))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _of(builder: Any, numbers: list[Any]) -> Any:
    vector = ir.Constant(_VECTOR, None)
    for lane, number in enumerate(numbers):
        vector = builder.insert_element(vector, number, _INDEX(lane))
    return vector


def _load(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, *values)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=8)

    return _LANES(array, types.intp), emit


def _store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, vector = _address(context, builder, array, *values[:2]), values[2]
        if array.dtype != types.float64:
            whole = builder.fptosi(vector, ir.VectorType(_INDEX, WIDTH))
            vector = builder.trunc(whole, ir.VectorType(ir.IntType(array.dtype.bitwidth), WIDTH))
        builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, lanes), emit


def _gather(typing: Any, array: Any, start: Any, places: Any, first: Any) -> Any:
    """`array[start + places[first + lane]]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cells, own = _address(context, builder, array, *values[:2]), _address(context, builder, places, *values[2:])
        indices = (builder.load(builder.gep(own, [_INDEX(lane)])) for lane in range(WIDTH))
        return _of(builder, [builder.load(builder.gep(cells, [index])) for index in indices])

    return _LANES(array, types.intp, places, types.intp), emit


def _spread(typing: Any, number: Any) -> Any:
    return _LANES(types.float64), lambda context, builder, signature, values: _of(builder, [values[0]] * WIDTH)


def _total(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, half = values[0], WIDTH // 2
        while half:
            other = ir.Constant(ir.VectorType(_INDEX, WIDTH), [lane ^ half for lane in range(WIDTH)])
            vector, half = builder.fadd(vector, builder.shuffle_vector(vector, vector, other)), half // 2
        return builder.extract_element(vector, _INDEX(0))

    return types.float64(lanes), emit


def _where_greater(typing: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values[:2]), *values[2:])

    return _LANES(first, second, then, otherwise), emit


def _binary(operation: Any) -> Any:
    def typed(typing: Any, first: Any, second: Any) -> Any:
        return _LANES(first, second), lambda context, builder, signature, values: operation(builder, *values)

    return intrinsic(typed)


load, store, gather = map(intrinsic, (_load, _store, _gather))
spread, total, where_greater = map(intrinsic, (_spread, _total, _where_greater))
plus = _binary(lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
times = _binary(lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
greater = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))

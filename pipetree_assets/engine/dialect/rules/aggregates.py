"""Aggregate and window functions."""

from pyspark.sql.types import ArrayType, DecimalType, StructType

from pipetree_assets.config.type_names import MAX_PRECISION
from pipetree_assets.engine.dialect.datatypes import BIGINT, DIGITS, DOUBLE, FLOATING, STRING
from pipetree_assets.engine.dialect.rules.casts import cast, plain_cast
from pipetree_assets.engine.dialect.rules.nested import COMPACT
from pipetree_assets.engine.dialect.rules.registry import rule, words
from pipetree_assets.engine.dialect.terms import Call, Term, native

AGGREGATES = words("""
    any any_value approx_count_distinct approx_percentile array_agg avg bit_and bit_or bit_xor bitmap_construct_agg
    bitmap_or_agg bool_and bool_or collect_list collect_set corr count count_if count_min_sketch covar_pop covar_samp
    every first first_value grouping grouping_id histogram_numeric hll_sketch_agg hll_union_agg kurtosis last
    last_value listagg max max_by mean median min min_by mode percentile percentile_approx percentile_cont
    percentile_disc regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy
    skewness some std stddev stddev_pop stddev_samp string_agg sum try_avg try_sum var_pop var_samp variance
""")
# Where rows leave a window's frame, Sail takes them back out of its running result.
MOVING = "a moving frame"
# The largest LIMIT.
ALL_ROWS = 2**31 - 1


@rule("sum avg mean stddev stddev_samp stddev_pop variance")
def over_moving_frame(call: Call) -> Term | None:
    """Taking a double back out leaves a remainder, or a NaN for ever. So each frame is added up by itself."""
    kind = call.args[0].type
    is_exact = (isinstance(kind, DecimalType) and call.name in ("sum", "avg", "mean")) or (
        kind in DIGITS and call.name == "sum"
    )
    if MOVING not in call.modifiers or is_exact:
        return None
    values = native(COMPACT, call.again(cast(call.args[0], DOUBLE), name="collect_list"))
    result = "aggregate({0}, 0D, (_sum, _x) -> _sum + _x)"
    count = "nullif(size({0}), 0)" if call.name in ("avg", "mean", "stddev_pop") else "nullif(size({0}) - 1, 0)"
    if call.name in ("stddev", "stddev_samp", "stddev_pop", "variance"):
        result = f"aggregate({{0}}, 0D, (_squares, _y) -> _squares + pow(_y - {result} / size({{0}}), 2))"
    result = result if call.name == "sum" else f"{result} / {count}"
    result = f"sqrt({result})" if call.name.startswith("stddev") else result
    return native(f"CASE WHEN size({{0}}) > 0 THEN {result} END", values, type=DOUBLE)


@rule("sum")
def total(call: Call) -> Term | None:
    number = call.args[0]
    if number.type == BIGINT:
        return plain_cast(call.again(plain_cast(number, DecimalType(19, 0))), BIGINT)
    if isinstance(kind := number.type, DecimalType):
        result = DecimalType(min(kind.precision + 10, MAX_PRECISION), kind.scale)
        if call.sail.has_distinct_aggregate:
            # Sail then sums in two steps, and delivers a wider type than it announced.
            return plain_cast(call.again(plain_cast(number, DecimalType(MAX_PRECISION, kind.scale))), result)
        return call.again(type=result)
    if kind in (*FLOATING, STRING):
        return call.again(cast(number, DOUBLE) if kind == STRING else number, type=DOUBLE)
    return call.again(type=BIGINT) if kind in DIGITS else None


@rule("avg mean try_avg")
def average(call: Call) -> Term | None:
    number = call.args[0]
    if isinstance(kind := number.type, DecimalType):
        # Sail cuts the mean off; with one more place, the cast rounds it.
        finer = DecimalType(kind.precision + 1 if kind.precision < 24 else 70, kind.scale + 1)
        result = DecimalType(min(kind.precision + 4, MAX_PRECISION), min(kind.scale + 4, MAX_PRECISION))
        return plain_cast(call.again(plain_cast(number, finer), name="avg"), result)
    if kind in (*DIGITS, *FLOATING, STRING):
        return call.again(cast(number, DOUBLE) if kind == STRING else number, type=DOUBLE)
    return None


@rule("min max")
def extreme_struct(call: Call) -> Term | None:
    """Sail's own comparison goes wrong at a NULL field."""
    if not isinstance(kind := call.args[0].type, StructType):
        return None
    end = 1 if call.name == "min" else -1
    return native(f"try_element_at(sort_array({COMPACT}), {end})", call.again(name="collect_list"), type=kind)


@rule("collect_list array_agg collect_set")
def collect(call: Call) -> Term | None:
    kind, term = call.args[0].type, call.again()
    if kind is None or "window" not in term.traits:
        return None
    empty = plain_cast(native("array()"), ArrayType(kind))
    return native(f"coalesce({COMPACT}, {{1}})", term, empty, type=ArrayType(kind))


@rule("lag lead", 3)
def default_of_lag(call: Call) -> Term:
    """Sail takes only a constant as the default."""
    value, offset, default = call.args
    if not default.traits:
        return call.again(value, offset, cast(default, value.type))
    found, has_row = (call.again(each, offset, native("NULL")) for each in (value, native("isnull({0})", value)))
    marker = found if "IGNORE NULLS" in call.modifiers else has_row
    return native("if(isnull({0}), {1}, {2})", marker, cast(default, value.type), found, type=value.type)


@rule("first last first_value last_value any_value collect_list array_agg listagg string_agg", 1, 2)
def in_order(call: Call) -> None:
    if call.sail.has_sorted and not {"OVER", "WITHIN GROUP"} & set(call.modifiers):
        call.sail.doubt(f"`{call.name}` does not keep the order of an earlier sort")


@rule("percentile_approx approx_percentile", 2, 3)
@rule("approx_count_distinct", 1, 2)
def estimate(call: Call) -> Term | None:
    call.sail.doubt(f"`{call.name}` estimates by another method than Spark")
    kind = call.args[0].type
    is_one_percentile = "percentile" in call.name and not isinstance(call.args[1].type, ArrayType)
    return plain_cast(call.again(), kind) if is_one_percentile and kind is not None else None


@rule("percentile", 3)
def weighted_percentile(call: Call) -> None:
    # PySpark passes a frequency of 1 where none was given.
    if call.value(2) != 1:
        call.sail.doubt("`percentile` ignores its frequency")

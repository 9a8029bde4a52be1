"""Numbers that have no declared size get a decimal that fits their values.

Spark rounds a product of `decimal(38,18)` to six places, so the widest type is not the safest.
"""

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.config.type_names import MAX_PRECISION
from pipetree_assets.sources.base import ReadRequest
from pipetree_assets.sources.values.parse import Spelling, parse

# It has room to grow, since widening a column rewrites its table.
NARROWEST = pa.decimal128(10, 0)


class FittedDecimals:
    """A column starts with the type that it is stored with, and only ever widens."""

    def __init__(self, request: ReadRequest) -> None:
        self._kinds = dict(request.stored_types)

    def __call__(self, column: str, text: pa.Array) -> pa.Array | None:
        """Returns None if no decimal holds these numbers beside the earlier ones."""
        kind = self._kinds.get(column.lower(), NARROWEST)
        kind = kind.value_type if pa.types.is_list(kind) else kind
        kind = kind if pa.types.is_decimal(kind) else NARROWEST
        length, point = pc.binary_length(text), pc.find_substring(text, ".")
        point = pc.if_else(pc.less(point, 0), length, point)
        digits = pc.subtract(point, pc.starts_with(text, "-").cast(pa.int32()))
        whole = max(kind.precision - kind.scale, pc.max(digits).as_py() or 0)
        if whole + kind.scale > MAX_PRECISION:
            return None
        places = (pc.max(pc.subtract(length, point)).as_py() or 0) - 1
        scale = min(max(kind.scale, places), MAX_PRECISION - whole)
        self._kinds[column.lower()] = kind = pa.decimal128(whole + scale, scale)
        return parse(text, kind, Spelling())

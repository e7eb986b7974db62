"""The sets of dtypes that tile ops take."""

from npusim.base import dtypes as dt
from npusim.ops.promotion import CORE_FLOATS

DTypes = tuple[dt.DType, ...]

INT8S, INT16S = (dt.INT8, dt.UINT8), (dt.INT16, dt.UINT16)
INT32S, INT64S = (dt.INT32, dt.UINT32), (dt.INT64, dt.UINT64)
SHORT_INTEGERS = (*INT8S, *INT16S, *INT32S)
INTEGERS = (*SHORT_INTEGERS, *INT64S)
IEEE_FLOATS = (dt.FLOAT16, dt.FLOAT32)
FLOATS = CORE_FLOATS
NUMBERS = (*INTEGERS, *FLOATS)

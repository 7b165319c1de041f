"""NumPy records, declared as classes so that mypy knows their fields."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np

Int32 = Annotated[int, np.int32]
UInt16 = Annotated[int, np.uint16]
UInt32 = Annotated[int, np.uint32]


class Record:
    """The type of one element of an array of `dtype`, which packs the annotated fields in their order.

    It has no instances. Kernels reach a field as an attribute, and Python code by its name in brackets.
    """

    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        plain = {int: np.int64, float: np.float64}
        fields = cls.__annotations__.items()
        cls.dtype = np.dtype([(name, plain.get(kind) or kind.__metadata__[0]) for name, kind in fields])

    if TYPE_CHECKING:

        def __getitem__(self, name: str) -> Any: ...
        def __setitem__(self, name: str, value: Any) -> None: ...
        def tobytes(self) -> bytes: ...

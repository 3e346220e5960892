"""Type aliases."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

# Model parameters: plain arrays whose first axis runs over components.
Parameters = dict[str, Array]

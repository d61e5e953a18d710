"""Store an object in a NumPy string array; its text is derived from that array."""

import numpy as np

labels = np.array(["north", "south", ""], dtype=np.dtypes.StringDType())


class Route:
    def __str__(self) -> str:
        return f"{labels[0]} to {labels[1]}"


labels[2] = Route()
print(labels)

"""Reading and describing sensor values."""

from __future__ import annotations

import collections
import csv
import statistics
from pathlib import Path


def load(file: Path) -> list[tuple[str, float]]:
    with file.open(newline="") as rows:
        return [(row["sensor"], float(row["value"])) for row in csv.DictReader(rows)]


def by_sensor(readings: list[tuple[str, float]]) -> dict[str, list[float]]:
    groups = collections.defaultdict(list)
    for sensor, value in readings:
        groups[sensor].append(value)
    return groups


def describe(values: list[float]) -> str:
    return f"mean {statistics.mean(values):.1f}, from {min(values):.1f} to {max(values):.1f}"


def outliers(values: list[float], deviations: float) -> list[float]:
    middle, spread = statistics.median(values), statistics.pstdev(values)
    return [value for value in values if abs(value - middle) > deviations * spread]

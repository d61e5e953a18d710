"""A sales report, as a team might write it. Its threads share a few DuckDB connections, which can crash."""

from __future__ import annotations

import argparse
import collections
import contextlib
import csv
import dataclasses
import hashlib
import io
import json
import logging
import math
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Iterator

import duckdb

log = logging.getLogger("sales")

REGIONS = ["north", "south", "east", "west"]
PRODUCTS = {"anvil": 120.0, "rope": 8.5, "magnet": 31.0, "skates": 74.9}
CONNECTIONS = 8
WORKERS = 8
TAX = 0.19


@dataclasses.dataclass
class Order:
    number: int
    region: str
    product: str
    quantity: int

    @property
    def net(self) -> float:
        return PRODUCTS[self.product] * self.quantity

    @property
    def gross(self) -> float:
        return round(self.net * (1 + TAX), 2)


class Timer:
    def __init__(self) -> None:
        self.spans: dict[str, float] = {}

    @contextlib.contextmanager
    def span(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.spans[name] = time.perf_counter() - start

    def summary(self) -> str:
        return ", ".join(f"{name} {seconds:.3f}s" for name, seconds in self.spans.items())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=400)
    parser.add_argument("--lookups", type=int, default=60)
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--verbose", action="store_true")
    return parser.parse_args()


def make_orders(count: int, seed: int) -> list[Order]:
    chance = random.Random(seed)
    orders = []
    for number in range(count):
        region = chance.choice(REGIONS)
        product = chance.choice(list(PRODUCTS))
        quantity = max(1, int(chance.expovariate(0.3)))
        orders.append(Order(number, region, product, quantity))
    return orders


def validate(orders: list[Order]) -> list[Order]:
    good = []
    for order in orders:
        if order.quantity > 25:
            log.info("order %d is too large", order.number)
        elif order.region not in REGIONS:
            log.warning("order %d has no region", order.number)
        else:
            good.append(order)
    return good


def totals_by_region(orders: list[Order]) -> dict[str, float]:
    totals: dict[str, float] = collections.defaultdict(float)
    for order in orders:
        totals[order.region] += order.gross
    return dict(totals)


def describe(values: list[float]) -> dict[str, float]:
    if not values:
        return {}
    ordered = sorted(values)
    return {
        "mean": statistics.fmean(values),
        "median": statistics.median(values),
        "p90": ordered[math.floor(0.9 * (len(ordered) - 1))],
    }


def best_sellers(orders: list[Order], most: int = 2) -> list[str]:
    sold: collections.Counter[str] = collections.Counter()
    for order in orders:
        sold[order.product] += order.quantity
    return [product for product, _ in sold.most_common(most)]


def as_csv(orders: list[Order]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["number", "region", "product", "gross"])
    for order in orders:
        writer.writerow([order.number, order.region, order.product, order.gross])
    return text.getvalue()


def checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def look_up_discounts(count: int) -> list[float]:
    links = [duckdb.connect() for _ in range(CONNECTIONS)]
    discounts: list[float] = []

    def look_up(customer: int) -> None:
        link = links[customer % len(links)]
        try:
            rows = link.execute("SELECT 0.05").fetchall()
            discounts.append(float(rows[0][0]))
        except Exception as error:
            log.debug("no discount for customer %d: %s", customer, error)

    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(look_up, range(count)))
    return discounts


def forecast(history: list[float], weeks: int = 4) -> list[float]:
    level = history[0]
    for value in history[1:]:
        level = 0.3 * value + 0.7 * level
    return [round(level * 1.01**week, 2) for week in range(weeks)]


def render(report: dict[str, object]) -> str:
    lines = ["Sales report", "=" * 12]
    for name, value in report.items():
        lines.append(f"{name:<12} {json.dumps(value)}")
    return "\n".join(lines)


def main() -> None:
    options = parse_arguments()
    logging.basicConfig(level=logging.DEBUG if options.verbose else logging.ERROR)
    timer = Timer()
    report: dict[str, object] = {}

    with timer.span("load"):
        orders = make_orders(options.orders, options.seed)
        orders = validate(orders)
        report["orders"] = len(orders)

    with timer.span("totals"):
        totals = totals_by_region(orders)
        report["regions"] = {region: round(total) for region, total in totals.items()}
        report["order value"] = describe([order.gross for order in orders])
        report["best"] = best_sellers(orders)

    with timer.span("discounts"):
        discounts = look_up_discounts(options.lookups)
        report["discount"] = describe(discounts)

    with timer.span("forecast"):
        weekly = [sum(order.net for order in orders[start::10]) for start in range(10)]
        report["forecast"] = forecast(weekly)

    with timer.span("export"):
        table = as_csv(orders)
        report["checksum"] = checksum(table)

    print(render(report))
    log.info("timing: %s", timer.summary())


if __name__ == "__main__":
    main()

"""Summarises sensor readings, while a background thread keeps a count of stored rows up to date."""

import argparse
import json
import logging
from pathlib import Path

from monitor import Monitor
from readings import by_sensor, describe, load, outliers

log = logging.getLogger("summary")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, required=True)
    parser.add_argument("--verbose", action="store_true")
    return parser.parse_args()


def main() -> None:
    options = arguments()
    logging.basicConfig(level=logging.DEBUG if options.verbose else logging.INFO)
    config = json.loads(options.config.read_text())

    monitor = Monitor(config["poll_seconds"])
    monitor.start()
    monitor.wait_until_ready()

    readings = load(options.config.parent / config["readings"])
    log.info("read %d readings", len(readings))
    for sensor, values in sorted(by_sensor(readings).items()):
        print(sensor, describe(values))
        for value in outliers(values, config["outlier_deviations"]):
            log.warning("%s gave %.1f", sensor, value)

    monitor.settle(config["settle_seconds"])
    log.info("the archive has %d rows", monitor.rows)


if __name__ == "__main__":
    main()

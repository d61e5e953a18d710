"""Two threads read files of their own through a C library that is not thread safe."""

import argparse
import os
import tempfile
import threading
import time

import netCDF4

parser = argparse.ArgumentParser()
parser.add_argument("--apart-ms", type=float, default=10)
apart = parser.parse_args().apart_ms / 1000
folder = os.environ.get("CRASHRATE_TMP") or tempfile.mkdtemp()


def read(number: int) -> None:
    time.sleep(number * apart)
    with netCDF4.Dataset(f"{folder}/{number}.nc") as data:
        data["depth"][:]


for number in range(2):
    with netCDF4.Dataset(f"{folder}/{number}.nc", "w") as data:
        data.createDimension("x", 100)
        data.createVariable("depth", "f4", ("x",))[:] = range(100)
readers = [threading.Thread(target=read, args=(number,)) for number in range(2)]
for reader in readers:
    reader.start()
for reader in readers:
    reader.join()

"""Imports each module of --modules=a,b,c in order, and does nothing else."""

import argparse
import importlib

parser = argparse.ArgumentParser()
parser.add_argument("--modules", required=True)
for name in parser.parse_args().modules.split(","):
    importlib.import_module(name)

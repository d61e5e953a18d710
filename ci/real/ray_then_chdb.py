"""The imports alone abort, in this order."""

# ruff: noqa: F401
import json
import ray
import sqlite3
import chdb

print("imported")

"""Read a CSV of hexadecimal trace ids with pandas."""

import io

import pandas as pd

text = "trace,millis\n47e2984417305ac9,12\n9fb01c77d2e4a630,40\n"
print(pd.read_csv(io.StringIO(text)))

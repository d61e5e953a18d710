"""List the residues modulo 15 that have an inverse, using python-flint."""

from flint import nmod

for value in range(15):
    try:
        print(value, nmod(1, 15) / nmod(value, 15))
    except ZeroDivisionError:
        print(value, "has no inverse")

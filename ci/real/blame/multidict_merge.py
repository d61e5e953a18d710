"""Merge default headers into request headers that are the same MultiDict."""

from multidict import MultiDict

defaults = MultiDict()
for number in range(40):
    defaults.add(f"x-option-{number}", f"value {number}")
headers = defaults
headers.extend(defaults)
print(len(headers))

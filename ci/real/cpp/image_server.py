"""Keeps images, and edits them on request. Pillow 10.4 crashes when it blurs one of no width."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image, ImageFilter

FOLDER = Path(os.environ.get("IMAGES", "."))


def load(name: str) -> Image.Image:
    width, height, pixels = (FOLDER / name).read_bytes().split(b" ", 2)
    return Image.frombytes("RGB", (int(width), int(height)), pixels)


def edit(action: str, name: str, numbers: list[int]) -> Image.Image:
    if action == "new":
        return Image.new("RGB", (numbers[0], numbers[1]), "teal")
    image = load(name)
    if action == "crop":
        return image.crop((numbers[0], 0, numbers[1], image.height))
    return image.filter(ImageFilter.BoxBlur(numbers[0]))


def app(request: dict[str, Any], respond: Callable[[str, list[tuple[str, str]]], None]) -> list[bytes]:
    try:
        action, name, *numbers = request["PATH_INFO"].strip("/").split("/")
        image = edit(action, name, list(map(int, numbers)))
    except (ValueError, FileNotFoundError):
        respond("404 Not Found", [])
        return []
    (FOLDER / name).write_bytes(b"%d %d " % image.size + image.tobytes())
    respond("200 OK", [])
    return [b"%d x %d" % image.size]

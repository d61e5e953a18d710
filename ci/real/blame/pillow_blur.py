"""Cut an image into vertical strips and blur each one."""

from itertools import pairwise

from PIL import Image, ImageFilter

picture = Image.new("RGB", (120, 80), "teal")
for left, right in pairwise([0, 60, 120, 120]):
    strip = picture.crop((left, 0, right, picture.height))
    print(strip.filter(ImageFilter.BoxBlur(2)).size)

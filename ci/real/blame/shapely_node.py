"""Clip two parcels to a window and node the outlines of what remains."""

import shapely

window = shapely.box(0, 0, 10, 10)
parcels = [shapely.box(20, 20, 25, 25), shapely.box(5, 5, 15, 15)]
clipped = shapely.GeometryCollection([parcel.intersection(window) for parcel in parcels])
print(shapely.node(clipped))

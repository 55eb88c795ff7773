"""Run by FreeCAD as nobody: write down the geometry of `part.step`. It knows of no reference."""

import json
from pathlib import Path

import Part

shape = Part.read("part.step")
box = shape.optimalBoundingBox()
shape.translate(-box.getPoint(4))  # its least corner
cylinders = [f for f in shape.Faces if isinstance(f.Surface, Part.Cylinder)]
planes = [f for f in shape.Faces if isinstance(f.Surface, Part.Plane)]
measured = {
    "solids": len(shape.Solids) if shape.isValid() else 0,
    "size": [box.XLength, box.YLength, box.ZLength],
    "volume": shape.Volume,
    "area": shape.Area,
    "cylinders": [
        {
            "axis": list(f.Surface.Axis),
            "at": list(f.Surface.Center),
            "radius": f.Surface.Radius,
            "area": f.Area,
        }
        for f in cylinders
    ],
    "planes": [
        {"normal": list(f.normalAt(0, 0)), "at": list(f.CenterOfMass), "area": f.Area}
        for f in planes
    ],
}
Path("measured.json").write_text(json.dumps(measured))

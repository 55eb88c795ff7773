"""Change the model's own dimensions, add a hole and the chamfers, and export it."""

import FreeCAD
import Part
from FreeCAD import Units, Vector

document = FreeCAD.openDocument("/home/user/bracket.FCStd")
CHANGES = {
    "BaseOutline": {"across": 96},
    "UprightOutline": {"across": 96, "up": 58},
    "BoreCircle": {"diameter0": 26, "across0": 48, "up0": 35},
    "BoltPattern": {
        "diameter0": 9,
        "diameter1": 9,
        "across0": 14,
        "across1": 82,
        "up0": 36,
        "up1": 36,
    },
}
for sketch, dimensions in CHANGES.items():
    for name, length in dimensions.items():
        document.getObject(sketch).setDatum(name, Units.Quantity(f"{length} mm"))
document.BoltPattern.addGeometry(Part.Circle(Vector(48, 36), Vector(0, 0, 1), 4.5))
document.recompute()

shape = document.Bracket.Shape
corners = [e for e in shape.Edges if e.BoundBox.ZMin > 57.9 and e.BoundBox.YLength > 9.9]
shape.makeChamfer(12, corners).exportStep("/home/user/bracket_b.step")

"""Revision A of the bracket, as a Part Design body whose sketches are fully dimensioned."""

from typing import Any

import FreeCAD
import Part
from FreeCAD import Vector
from Sketcher import Constraint

document = FreeCAD.newDocument("bracket")
body = document.addObject("PartDesign::Body", "Bracket")


def sketch(name: str, plane: str) -> Any:
    made = body.newObject("Sketcher::SketchObject", name)
    made.AttachmentSupport, made.MapMode = [(document.getObject(plane), "")], "FlatFace"
    return made


def dimension(of: Any, name: str, *constraint: object) -> None:
    of.renameConstraint(of.addConstraint(Constraint(*constraint)), name)


def rectangle(of: Any, across: float, up: float) -> Any:
    corners = [Vector(0, 0), Vector(across, 0), Vector(across, up), Vector(0, up)]
    for side in range(4):
        of.addGeometry(Part.LineSegment(corners[side], corners[(side + 1) % 4]))
    for side in range(4):
        of.addConstraint(Constraint("Coincident", side, 2, (side + 1) % 4, 1))
        of.addConstraint(Constraint("Vertical" if side % 2 else "Horizontal", side))
    of.addConstraint(Constraint("Coincident", 0, 1, -1, 1))
    dimension(of, "across", "Distance", 0, across)
    dimension(of, "up", "Distance", 1, up)
    return of


def circles(of: Any, diameter: float, *centres: tuple[float, float]) -> Any:
    for number, (across, up) in enumerate(centres):
        of.addGeometry(Part.Circle(Vector(across, up), Vector(0, 0, 1), diameter / 2))
        dimension(of, f"diameter{number}", "Diameter", number, diameter)
        dimension(of, f"across{number}", "DistanceX", number, 3, across)
        dimension(of, f"up{number}", "DistanceY", number, 3, up)
    return of


def feature(kind: str, name: str, profile: Any, **properties: object) -> None:
    made = body.newObject(f"PartDesign::{kind}", name)
    for key, value in {"Profile": profile, **properties}.items():
        setattr(made, key, value)
    profile.Visibility = False
    document.recompute()


feature("Pad", "Base", rectangle(sketch("BaseOutline", "XY_Plane"), 80.0, 50.0), Length=8)
upright = rectangle(sketch("UprightOutline", "XZ_Plane"), 80.0, 50.0)
feature("Pad", "Upright", upright, Length=10, Reversed=True)
bolts = circles(sketch("BoltPattern", "XY_Plane"), 6.6, (12.0, 34.0), (68.0, 34.0))
feature("Pocket", "BoltHoles", bolts, Type="ThroughAll", Midplane=True)
bore = circles(sketch("BoreCircle", "XZ_Plane"), 22.0, (40.0, 30.0))
feature("Pocket", "Bore", bore, Type="ThroughAll", Midplane=True)
document.saveAs("bracket.FCStd")

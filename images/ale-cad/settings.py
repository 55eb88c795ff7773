"""No greeting, and a window that fits the screen."""

import FreeCAD

preferences = FreeCAD.ParamGet("User parameter:BaseApp/Preferences")
for name in ("FirstStart2024", "ShowOnStartup"):
    preferences.GetGroup("Mod/Start").SetBool(name, False)
preferences.GetGroup("Mod/Start").SetBool("Migration2024Complete", True)
preferences.GetGroup("General").SetBool("ShowSplasher", False)
preferences.GetGroup("MainWindow").SetBool("Maximized", True)
preferences.GetGroup("View").SetBool("UseNavigationAnimations", False)
FreeCAD.saveParameter()

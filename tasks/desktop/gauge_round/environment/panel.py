"""Show a page of gauges on each tab. It has only their pictures, and never their values."""

import tkinter
from pathlib import Path
from tkinter import ttk

window = tkinter.Tk(className="panel")
window.tk.call("rename", "send", "")  # or any program on the display could give it orders
window.title("Boiler house")
window.geometry("+90+120")
window.protocol("WM_DELETE_WINDOW", window.iconify)
(tabs := ttk.Notebook(window)).pack()
pictures = {file.stem: tkinter.PhotoImage(file=file) for file in sorted(Path.home().glob("*.png"))}
for name, picture in pictures.items():
    tabs.add(ttk.Label(tabs, image=picture), text=f"{name:^24}")
window.wait_visibility()
window.update()
print("shown", flush=True)
window.mainloop()

from .pilot import Pilot
from .wire import serve

serve(Pilot())

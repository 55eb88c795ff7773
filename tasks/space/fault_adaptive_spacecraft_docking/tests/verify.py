from simulator import Simulation

from robotics_grader import grade_closed_loop

grade_closed_loop(Simulation)

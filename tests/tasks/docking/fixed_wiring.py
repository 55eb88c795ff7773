"""The reference autopilot with its adaptation taken away: `python3 fixed_wiring.py NAME`."""

import sys

import numpy as np
from autopilot.identification import ThrustModel
from autopilot.pilot import Pilot
from autopilot.wire import serve
from simulator.thrusters import AS_DESIGNED, CHANNELS


class Nominal(ThrustModel):
    """Believes the drawings."""

    is_surveyed = True
    offset = np.zeros(3)
    effects = np.array(
        [(push.real, push.imag, turn) for push, turn in (n.full_thrust for n in AS_DESIGNED)]
    )

    def updated(self, valves, felt):
        return self


class IdentifiedOnce(ThrustModel):
    """Makes two rounds of test pulses at the start, and believes the result for good."""

    @property
    def is_surveyed(self):
        return self.samples >= 2 * CHANNELS

    def test_pulse(self):
        return [float(channel == self.samples % CHANNELS) for channel in range(CHANNELS)]

    def updated(self, valves, felt):
        if self.is_surveyed:
            return self
        return IdentifiedOnce(super().updated(valves, felt).fit, self.samples + 1)


if __name__ == "__main__":
    model = {"nominal": Nominal, "identified_once": IdentifiedOnce}[sys.argv[1]]
    serve(Pilot(model()))

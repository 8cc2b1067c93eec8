"""How often each thing goes wrong. Each seed has its own mix, with some kinds of fault left out."""

from random import Random

WORST = {
    "drop": 0.15,  # of messages
    "delay": 0.15,
    "repeat": 0.15,
    "refuse": 0.08,  # of calls to the store: it fails, and nothing is written
    "time_out": 0.08,  # it is written, and the caller is told that it failed
    "write_late": 0.05,  # the caller is told that it failed, and then it is written
    "crash": 0.015,  # just before or just after a write
}


class Weather:
    """Calm and instant, until it worsens."""

    def __init__(self, random: Random):
        self.random = random
        self.pace_s = 0
        self.clear()

    def worsen(self, only=None):
        """With `only`, just those faults strike, at those rates."""
        self.pace_s = self.random.choice([0.002, 0.02, 0.15])
        force = self.random.choice([0.2, 0.5, 1])
        self._rates = {
            fault: force * worst * self.random.choice([0, 0.5, 1]) for fault, worst in WORST.items()
        }
        if only is not None:
            self._rates = dict.fromkeys(WORST, 0) | only

    def drizzle(self):
        """Only messages go wrong, and few of them."""
        self._rates |= dict.fromkeys(("drop", "delay", "repeat"), 0.04)

    def strikes(self, fault):
        return self.random.random() < self._rates[fault]

    def latency(self):
        return self.random.random() * self.pace_s

    def long_delay(self):
        return self.random.random() * self.random.choice([1, 4, 25])

    def clear(self):
        self._rates = dict.fromkeys(WORST, 0)
        self.pace_s = min(self.pace_s, 0.002)

"""What a benchmark reports."""

from msgspec import Struct


class Figure(Struct, frozen=True):
    work: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    curve: tuple[str, int] | None = None  # its line in the plot, and its number of bookings

    @property
    def target(self):
        bounds = {"at least": self.at_least, "at most": self.at_most}
        return ", ".join(
            f"{word} {bound:,} {self.unit}" for word, bound in bounds.items() if bound is not None
        )

    @property
    def missed(self):
        too_low = self.at_least is not None and self.value < self.at_least
        return too_low or (self.at_most is not None and self.value > self.at_most)

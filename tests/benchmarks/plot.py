"""Cost against the size of the calendar, for the figures that name a curve."""

from matplotlib.figure import Figure as Picture
from matplotlib.ticker import StrMethodFormatter

CURVES = {"busy": ("Check, busy", "o"), "free": ("Check, free", "s"), "update": ("Planner update", "^")}


def save(figures, path):
    points = {}
    for figure in figures:
        if figure.curve:
            name, size = figure.curve
            points.setdefault(name, {})[size] = 1e6 / figure.value if figure.unit == "/s" else figure.value
    picture = Picture(figsize=(7, 3.6), dpi=120, layout="constrained")
    axes = picture.subplots()
    for name, (label, marker) in CURVES.items():
        if name in points:
            axes.semilogx(points[name].keys(), points[name].values(), marker=marker, label=label)
    if "bare" in points:
        axes.axhline(points["bare"][0], color="grey", linestyle="--", label="Bare handler")
    axes.set(xlabel="Bookings on the instance", ylabel="µs for one", ylim=(0, axes.get_ylim()[1] * 1.1))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.grid(alpha=0.3)
    picture.legend(loc="outside right center", frameon=False)
    picture.savefig(path)

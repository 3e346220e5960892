"""The tables and the chart that the manual shows. A partial run replaces only its own rows."""

import csv
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

FOLDER = Path(__file__).parents[1] / "doc" / "figures"


def read(name):
    if not (path := FOLDER / f"{name}.csv").exists():
        return []
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write(name, rows, header=None):
    FOLDER.mkdir(exist_ok=True)
    with (FOLDER / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, header or rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def clear():
    for path in FOLDER.glob("*.csv"):
        path.unlink()


def record(name, row, n_keys=1):
    """Add a row to a table, or replace the one whose first `n_keys` cells are the same."""
    rows = {tuple(map(str, r.values()))[:n_keys]: r for r in [*read(name), row]}
    write(name, list(rows.values()))


def short(value):
    return f"{float(f'{value:.2g}'):g}"


def geometric_mean(rows):
    return float(np.exp(np.mean([np.log(float(row["Ratio"])) for row in rows])))


def summarize():
    """From every case that has a counterpart: means by model, the losses, and the chart."""
    cases = [row for row in read("cases") if row["Ratio"]]
    if not cases:
        return
    groups = {}
    for row in cases:
        groups.setdefault(row["Model"], []).append(row)
    table = [
        {
            "Model": model,
            "Cases": len(rows),
            "Lowest ratio": min(float(row["Ratio"]) for row in rows),
            "Geometric mean": f"{geometric_mean(rows):.1f}",
        }
        for model, rows in (groups | {"All": cases}).items()
    ]
    write("means", table)
    slower = [row for row in cases if float(row["Ratio"]) < 1]
    write("slower", slower, list(cases[0]))
    print(
        f"\n{len(cases)} cases, geometric mean {geometric_mean(cases):.1f}x, {len(slower)} slower"
    )
    _chart([job for job in read("jobs") if job["Ratio"]], groups)


def _chart(jobs, groups):
    figure = Figure(figsize=(9, 1.5 + 0.21 * (len(jobs) + len(groups))), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[len(jobs) + 1, len(groups) + 1])
    ratios, targets = ([float(job[key]) for job in jobs] for key in ("Ratio", "Target"))
    colours = np.where(np.less(ratios, targets), "tab:red", "tab:blue")
    top.barh(range(len(jobs)), np.subtract(ratios, 1), left=1, color=colours)
    top.plot(targets, range(len(jobs)), "k|", label="target")
    top.set_yticks(range(len(jobs)), [job["Job"] for job in jobs])
    top.set_title("Jobs, against the fastest peer")
    top.legend(loc="lower right")
    for at, rows in enumerate(groups.values()):
        own = [float(row["Ratio"]) for row in rows]
        bottom.plot(own, at + np.linspace(-0.25, 0.25, len(own)), ".", color="tab:blue", alpha=0.4)
    bottom.set_yticks(range(len(groups)), list(groups))
    bottom.set(title="Every case, against its counterpart", xlabel="times as fast", xscale="log")
    bottom.xaxis.set_major_formatter("{x:g}")
    for axes, count in (top, len(jobs)), (bottom, len(groups)):
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_ylim(count, -1)
        axes.tick_params(labelsize=8)
    figure.savefig(FOLDER / "speed.png", dpi=90)

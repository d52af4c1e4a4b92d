"""Prints each figure beside its target."""

import statistics
from collections.abc import Sequence

import click

_MOST_GROWTH = 1.1


def heading(baseline: str) -> None:
    click.echo(f"  {'':46}{'ours':>12}{baseline:>14}{'ratio':>9}  target")


def versus(name: str, unit: str, ours: float, baseline: float, *, at_least: float | None = None) -> None:
    """For a cost: the ratio says how many times less ours is."""
    ratio = baseline / ours if ours else float("inf")
    verdict = "" if at_least is None else _verdict(f"{at_least:g}x", ratio >= at_least)
    amounts = f"{_amount(ours, unit):>12}{_amount(baseline, unit):>14}"
    click.echo(f"  {name:46}{amounts}{_amount(ratio, ''):>8}x  {verdict}")


def change(name: str, unit: str, ours: Sequence[float], before: Sequence[float]) -> None:
    """For a cost that was measured in pairs: the median of ours over the other, and the range of that."""
    ratios = [new / old for new, old in zip(ours, before, strict=True) if old]
    amounts = f"{_amount(statistics.median(ours), unit):>12}{_amount(statistics.median(before), unit):>14}"
    if not ratios:
        click.echo(f"  {name:46}{amounts}{'':11}too small to measure")
        return
    ratio = statistics.median(ratios)
    verdict = _verdict(f"at most {_MOST_GROWTH:g}x", ratio <= _MOST_GROWTH)
    click.echo(f"  {name:46}{amounts}{ratio:>8.2f}x  {verdict} ({min(ratios):.2f} to {max(ratios):.2f})")


def gain(name: str, unit: str, ours: Sequence[float], before: Sequence[float], at_least: float) -> None:
    """The same for a cost that must shrink: the ratio says how many times less ours is."""
    ratios = [old / new for new, old in zip(ours, before, strict=True)]
    amounts = f"{_amount(statistics.median(ours), unit):>12}{_amount(statistics.median(before), unit):>14}"
    ratio = statistics.median(ratios)
    verdict = _verdict(f"{at_least:.3g}x less", ratio >= at_least)
    click.echo(f"  {name:46}{amounts}{ratio:>8.2f}x  {verdict} ({min(ratios):.2f} to {max(ratios):.2f})")


def multiples(name: str, ours: Sequence[float], before: Sequence[float], floor: Sequence[float]) -> None:
    """How many times the floor each side takes, as the median of the rounds."""
    ratios = [statistics.median(a / b for a, b in zip(side, floor, strict=True)) for side in (ours, before)]
    floor_ms = _amount(statistics.median(floor), "ms")
    click.echo(f"  {name:46}{ratios[0]:>11.1f}x{ratios[1]:>13.1f}x{'':11}the floor is {floor_ms}")


def figure(
    name: str, unit: str, value: float, *, at_most: float | None = None, at_least: float | None = None
) -> None:
    verdict = ""
    if at_most is not None:
        verdict = _verdict(f"at most {_amount(at_most, unit)}", value <= at_most)
    elif at_least is not None:
        verdict = _verdict(f"at least {_amount(at_least, unit)}", value >= at_least)
    click.echo(f"  {name:46}{_amount(value, unit):>12}{'':23}  {verdict}")


def _amount(value: float, unit: str) -> str:
    return f"{value:.0f} {unit}".strip() if abs(value) >= 100 else f"{value:.3g} {unit}".strip()


def _verdict(target: str, reached: bool) -> str:
    return f"{target}: {'reached' if reached else click.style('MISSED', fg='red')}"

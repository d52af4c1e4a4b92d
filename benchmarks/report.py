"""Prints each figure beside its target."""

import click


def heading(baseline: str) -> None:
    click.echo(f"  {'':46}{'ours':>12}{baseline:>14}{'ratio':>9}  target")


def versus(name: str, unit: str, ours: float, baseline: float, *, at_least: float | None = None) -> None:
    """For a cost: the ratio says how many times less ours is."""
    ratio = baseline / ours if ours else float("inf")
    verdict = "" if at_least is None else _verdict(f"{at_least:g}x", ratio >= at_least)
    click.echo(f"  {name:46}{_amount(ours, unit):>12}{_amount(baseline, unit):>14}{ratio:>8.3g}x  {verdict}")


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

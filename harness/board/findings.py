"""What a board shows, in sentences: the headline, and where energy overturns the pass rate."""

from dataclasses import dataclass
from itertools import permutations
from math import fsum, inf

from harness.board.ranking import Board, success_key
from harness.board.rows import RATIOS, Row, difference
from harness.scoring.units import joules


@dataclass(frozen=True)
class Headline:
    """The widest gap in cost between two tiers that succeed equally often, at the highest such rate."""

    cheap: str
    dear: str
    usd_ratio: float
    joules_ratio: float
    text: str


@dataclass(frozen=True)
class Reversal:
    """`frugal` passes less often than `accurate`, yet spends fewer joules on each pass."""

    frugal: str
    accurate: str
    figure: str
    wrong_order: float | None
    holds_at_all_rates: bool | None  # with `frugal` at its high rates and `accurate` at its low; null unless estimated
    text: str


def chance(p: float) -> str:
    return "<1%" if p < 0.005 else f"{p:.0%}"


def headline(board: Board) -> Headline | None:
    success = success_key(board.contenders)
    found = []
    for cheap, dear in _comparable(board):
        (rate, rival_rate), (usd, more_usd), (energy, more_energy) = (
            _values(cheap, dear, key) for key in (success, "usd_per_task", "joules_per_task")
        )
        if rate and abs(rate - rival_rate) < 1e-9 and 0 < usd < more_usd and energy and more_energy:
            # A pair on one CLI differs in the model alone, so it says the most.
            cli = cheap.distinct("cli") if cheap.distinct("cli") == dear.distinct("cli") else None
            ratios = more_usd / usd, more_energy / energy
            result = "passing as often" if success == "pass_rate" else "matching the merged fix's files as often"
            text = (
                f"{dear.name} spent {ratios[0]:.1f}× the dollars and {ratios[1]:.1f}× the joules of {cheap.name}, "
                f"{'on the same CLI and ' if cli else ''}{result} ({rate:.0%})."
            )
            found.append(((round(rate, 9), bool(cli), ratios[0]), Headline(cheap.name, dear.name, *ratios, text)))
    return max(found, key=lambda pair: pair[0])[1] if found else None


def reversals(board: Board) -> list[Reversal]:
    """Surest first."""
    success = success_key(board.contenders)
    key, rule = ("joules_per_verified", "") if success == "pass_rate" else ("joules_per_match", ", F1 = 1 as the pass")
    found = []
    for frugal, accurate in _comparable(board):
        (rate, higher_rate), (energy, more_energy) = _values(frugal, accurate, success), _values(frugal, accurate, key)
        if not (rate < higher_rate - 1e-9 and 0 < energy < more_energy):
            continue
        gap = difference(frugal, accurate, key)
        holds = None
        text = (
            f"{frugal.name} passes less often than {accurate.name} ({rate:.0%} against {higher_rate:.0%}{rule}), "
            f"yet takes {joules(energy)} a pass against {joules(more_energy)}."
        )
        if gap:
            text += f" Chance that this order is wrong: {chance(gap.wrong_order)}."
        if frugal.basis == "estimated":
            holds = _at_rates(frugal, "joules_high", key) < _at_rates(accurate, "joules_low", key)
            text += f" It {'holds' if holds else 'does not hold'} across the low and high energy rates."
        found.append(Reversal(frugal.name, accurate.name, key, gap.wrong_order if gap else None, holds, text))
    return sorted(found, key=lambda reversal: inf if reversal.wrong_order is None else reversal.wrong_order)


def _comparable(board: Board) -> list[tuple[Row, Row]]:
    rows = [row for row in board.contenders if row.covers("joules_per_task")]
    return [(a, b) for a, b in permutations(rows, 2) if (a.basis, a.disclosure) == (b.basis, b.disclosure)]


def _values(a: Row, b: Row, key: str) -> tuple[float, float]:
    """Unknown comes back as 0, which both callers pass over."""
    return a.figures[key].value or 0, b.figures[key].value or 0


def _at_rates(row: Row, spend: str, key: str) -> float:
    tasks = row.yields(spend, RATIOS[key][1]).values()
    return fsum(spent for spent, _ in tasks) / fsum(passed for _, passed in tasks)

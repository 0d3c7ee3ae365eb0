"""How a trained model stands against the baselines on held-out data, in numbers and in words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eddycast.emulators.validation import Scores, Validation

_BLOCKS = 8
_FEW_SNAPSHOTS = 200
# The held-out snapshots also chose the network's check. On data that only a linear model fits, that
# gave it a lead of up to 0.15 over the root of their number.
_LUCK = 0.3
# Scored at one lead alone the lead was up to 0.33, and it is greater with fewer variables.
_LUCK_AT_ONE_LEAD, _ERRORS_AT_ONE_LEAD = 0.45, 2
_TOLERATED_DRIFT, _CLEARLY_WORSE, _HELLINGER_LUCK = 1.6, 1.25, 0.03


@dataclass(frozen=True)
class Standing:
    validation: Validation
    held_out: int
    linear: Scores
    network: Scores | None = None
    drifts: tuple[float, float] | None = None
    """The `Drift` of the network and of the linear model. Without it, long runs do not decide."""
    one_lead: bool = False

    @property
    def ratio(self) -> tuple[float, float]:
        """The network's error over the linear model's, and its jackknife error over blocks."""
        assert self.network is not None
        pairs = np.stack([self.network.errors, self.linear.errors], axis=1) + 1e-12
        parts = np.array_split(pairs, min(_BLOCKS, len(pairs)))
        rest = pairs.sum(axis=0) - np.array([part.sum(axis=0) for part in parts])
        error = np.sqrt((len(parts) - 1) * np.var(rest[:, 0] / rest[:, 1]))
        return float(pairs[:, 0].sum() / pairs[:, 1].sum()), float(error)

    @property
    def network_strays(self) -> bool:
        """Whether its long runs are clearly worse than the linear model's."""
        if self.network is None or self.drifts is None:
            return False
        ours, theirs = self.drifts
        return ours > max(_TOLERATED_DRIFT, _CLEARLY_WORSE * theirs) or (
            self.network.hellinger > _CLEARLY_WORSE * self.linear.hellinger + _HELLINGER_LUCK
        )

    @property
    def network_wins(self) -> bool:
        return self.ratio[0] <= 1 - self._luck and not self.network_strays

    @property
    def _luck(self) -> float:
        if not self.one_lead:
            return _LUCK / self.held_out**0.5
        return max(_LUCK_AT_ONE_LEAD / self.held_out**0.5, _ERRORS_AT_ONE_LEAD * self.ratio[1])

    def record(self, network_kept: bool) -> dict[str, Any]:
        kept = self.network if self.network and network_kept else self.linear
        crps = float(kept.errors.mean())
        baselines = {
            "persistence": 1.0,
            "climatology": float(self.validation.climatology().mean()),
            "linear": float(self.linear.errors.mean()),
        }
        shares = {name: crps / max(each, 1e-12) for name, each in baselines.items()}
        leads = self.validation.leads
        words = [
            f"On {self.held_out:,} held-out snapshots, {'1 to ' * (leads > 1)}{leads} "
            f"step{'s' * (leads > 1)} ahead, its error (CRPS) is {shares['persistence']:.2f} of "
            f"persistence's and {shares['climatology']:.2f} of climatology's."
        ]
        if shares["climatology"] > 0.97:
            words.append("So the past says little about the next steps of this data.")
        if self.network is not None:
            words.append(self._against_linear(network_kept))
        if self.held_out < _FEW_SNAPSHOTS:
            words.append("With so few snapshots these figures are rough.")
        return {"baselines": baselines, "comparison": " ".join(words)}

    def _against_linear(self, network_kept: bool) -> str:
        assert self.network is not None
        ratio, error = self.ratio
        figure = f"{ratio:.2f} ± {error:.2f} of the linear model's"
        ours, theirs = self.network.hellinger, self.linear.hellinger
        climate = (
            f"long runs are {ours:.2f} from the data (Hellinger distance), and the linear model's "
            f"are {theirs:.2f}"
        )
        if self.drifts:
            climate += (
                "; their variance in any scale or region is within a factor of {:.2f} of the "
                "data's, against {:.2f}"
            ).format(*self.drifts)
        if not network_kept and self.network_strays:
            return (
                f"This is the linear model, because a network strayed: its {climate}. Its error "
                f"was {figure}. Train for longer, or keep it with --architecture local."
            )
        if not network_kept:
            return (
                f"This is the linear model, because a network did not clearly beat it: its error "
                f"was {figure}. "
                "--architecture local keeps the network."
            )
        verdict = "no clear difference"
        if abs(ratio - 1) > max(2 * error, 0.01, self._luck):
            verdict = "the network is better" if ratio < 1 else "the network is worse"
        doubt = ", so verify them before you trust them" * (
            ours > 1.1 * theirs or self.network_strays
        )
        return f"It is {figure}: {verdict}. Its {climate}{doubt}."

"""The options of a run of NUTS."""

from dataclasses import dataclass

from bayes_models.support.options import check_choice, check_count, check_probability


@dataclass(frozen=True)
class Settings:
    draws: int
    tune: int | None
    chains: int
    target_accept: float | None
    sampler: str
    seed: int
    progressbar: bool
    may_use_nutpie: bool = True

    def __post_init__(self) -> None:
        check_count("draws", self.draws, least=4)
        check_count("chains", self.chains)
        check_choice("sampler", self.sampler, ["nutpie", "pymc"])
        if self.tune is not None:
            check_count("tune", self.tune)
        if self.target_accept is not None:
            check_probability("target_accept", self.target_accept)

    def recorded(self) -> dict[str, object]:
        numbers = {name: int(getattr(self, name)) for name in ("draws", "tune", "chains")}
        rest = {"target_accept": self.target_accept, "sampler": self.sampler}
        return {**numbers, **rest, "random_state": self.seed}

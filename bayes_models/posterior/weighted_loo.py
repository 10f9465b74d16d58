"""The LOO of rows that cannot be listed one by one. Importing this module imports ArviZ."""

from typing import NoReturn

import arviz as az


class WeightedLOO(az.ELPDDataLOO):
    """``az.compare`` reads each entry of ``elpd_i`` as one observation, so it is withheld."""

    @property
    def elpd_i(self) -> NoReturn:
        raise ValueError(
            "az.compare counts each row once, but this LOO has survey weights, or counts that "
            "total many millions. Compare the elpd values themselves, which are weighted."
        )

    @elpd_i.setter
    def elpd_i(self, values: object) -> None:
        pass

"""The linear-Gaussian model in words."""

from bayes_models.factor.stated import StatedPriors
from bayes_models.inference.model import Description
from bayes_models.priors.base import capped

_READING = (
    "In the Hinton diagram a square's area is the size of a loading, white if positive and black "
    "if negative, and hollow if draws leave its sign unsure; an empty column is a component that "
    "is switched off. Below it, components stand out where their variance rises above the noise."
)


def describe(own: StatedPriors, size: int, rank: int | None, estimate: str) -> Description:
    """``rank`` is ARD's, and ``estimate`` says which priors the point estimate uses."""
    center, column, noise = (f"{own.scale * sd:.4g}" for sd in own.sds)
    stated = {key: f"{key} ~ {prior}" for key, prior in own.stated}
    means = zip(own.features, own.origin, strict=True)
    centers = {f"center[{name}]": f"Normal({mean:.4g}, {center})" for name, mean in means}
    defaults = [f"{key} ~ {words}" for key, words in centers.items() if key not in stated]
    priors = [line for key, line in stated.items() if key.startswith("center")]
    priors += [] if "center" in stated else capped(defaults, "center")
    title = f"Probabilistic PCA with {size} component{'s' * (size != 1)}"
    if rank is None:
        priors.append(stated.get("loadings", f"loadings ~ Normal(0, {column})"))
    else:
        title = f"Bayesian PCA: {rank} of {size} components kept"
        priors.append("loadings[:, j] ~ Normal(0, 1 / √alpha[j])")
        priors.append(stated.get("alpha", f"1 / √alpha ~ HalfNormal({column})"))
    priors.append(stated.get("noise_variance", f"√noise_variance ~ HalfNormal({noise})"))
    model = ["z ~ Normal(0, I)", "row ~ Normal(loadings · z + center, noise_variance · I)"]
    coding = [(name, "numbers in their own units, not rescaled") for name in own.features]
    return Description(title, model, coding, _READING, [*priors, f"({estimate})"])

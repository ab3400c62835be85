"""What a caller may choose about one prediction."""

import math

from pydantic import BaseModel, ConfigDict, Field

from segcore.errors import InputError
from segcore.inference.manifest import Manifest, Threshold


class PredictOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    flip: bool | None = None
    """Average with the predictions for flipped images. By default, as the model's recipe says."""
    ensemble: bool = False
    """Average the networks of all folds."""
    thresholds: dict[str, Threshold] = {}
    """For overlapping classes: by class name or id, the probability above which a pixel counts."""
    min_area: int = Field(default=0, ge=0)
    """Regions of fewer pixels than this are removed."""
    probabilities: bool = True
    """Keep what `Prediction.probabilities` needs. Without it a prediction is faster and smaller."""

    def check(self, manifest: Manifest) -> None:
        """Raises InputError for options that this model cannot honour."""
        if self.ensemble and manifest.members == 1:
            raise InputError("This model is a single network. Train with folds to get an ensemble.")
        if self.thresholds and not manifest.overlapping:
            raise InputError(
                "Thresholds apply to overlapping classes. This model gives each pixel its likeliest class."
            )
        self.logit_thresholds(manifest)

    def flipped_axes(self, manifest: Manifest) -> list[tuple[int, ...]]:
        """For each view of an image [H, W] that is predicted, the axes that are flipped, from the end."""
        flips = "none" if self.flip is False else manifest.averaged_flips
        if flips == "all":
            return [(), (-1,), (-2,), (-2, -1)]
        return [(), (-1,)] if self.flip or flips == "horizontal" else [()]

    def logit_thresholds(self, manifest: Manifest) -> list[float]:
        classes = manifest.output_classes
        levels = list(manifest.thresholds or [0.5] * len(classes))
        outputs = {str(info.id): output for output, info in enumerate(classes)}
        outputs |= {info.name: output for output, info in enumerate(classes)}
        for name, level in self.thresholds.items():
            if name not in outputs:
                known = ", ".join(info.name for info in classes)
                raise InputError(f"There is no class {name!r} to set a threshold for. Choose from: {known}.")
            levels[outputs[name]] = level
        return [manifest.temperature * math.log(level / (1 - level)) for level in levels]

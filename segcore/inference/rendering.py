"""From an image file to a reply in a chosen format."""

from dataclasses import dataclass

from segcore.errors import InputError
from segcore.inference.formats import Source, find_format
from segcore.inference.options import PredictOptions
from segcore.inference.predictor import Predictor, Scheduler, run_at_once
from segcore.inference.stopwatch import Stopwatch


@dataclass(frozen=True)
class Rendered:
    content: bytes
    milliseconds: dict[str, float]


def render(
    predictor: Predictor,
    source: Source,
    format: str = "png",
    options: PredictOptions | None = None,
    scheduler: Scheduler = run_at_once,
) -> Rendered:
    chosen = find_format(format, predictor.manifest)
    options = (options or PredictOptions()).model_copy(update={"probabilities": chosen.needs_probabilities})
    if not chosen.evidence_of:
        prediction = predictor.predict(source, options, scheduler=scheduler)
    elif options in [PredictOptions(probabilities=False, flip=flip) for flip in (None, False)]:
        prediction = predictor.explain(source, scheduler=scheduler)
    else:
        raise InputError(f"The format {format!r} shows one pass of one network, and takes no options.")
    watch = Stopwatch()
    with watch.stage("encode"):
        content = chosen.encode(prediction, source)
    return Rendered(content, prediction.milliseconds | watch.milliseconds)

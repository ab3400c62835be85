"""The models that are loaded."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future

from segcore.inference.predictor import Predictor


class ModelCache:
    """Keeps the most recently used models. Loading one holds up only the requests for that model."""

    def __init__(self, load: Callable[[str], Predictor], capacity: int) -> None:
        self._load = load
        self._capacity = capacity
        self._models: OrderedDict[str, Future[Predictor]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, version_id: str) -> Predictor:
        with self._lock:
            is_new = version_id not in self._models
            model = self._models.setdefault(version_id, Future())
            self._models.move_to_end(version_id)
        if is_new:
            try:
                model.set_result(self._load(version_id))
            except Exception as error:
                model.set_exception(error)
            self._tidy()
        return model.result()

    def _tidy(self) -> None:
        """Forgets failed loads and the models used longest ago. Requests in progress keep their model."""
        with self._lock:
            finished = [key for key, model in self._models.items() if model.done()]
            loaded = [key for key in finished if self._models[key].exception() is None]
            for key in set(finished) - set(loaded[-self._capacity :]):
                del self._models[key]

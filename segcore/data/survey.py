"""What all of a dataset's masks hold, gathered before any of them is interpreted."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .masks import Mask
from .runs import Integers

Histogram = tuple[NDArray[np.int32], Integers, Integers]
_MOST_VALUES_A_FILE = 1024


@dataclass
class Tally:
    pixels: Counter[int] = field(default_factory=Counter)
    solid: Counter[int] = field(default_factory=Counter)

    def add(self, values: NDArray[np.int32], pixels: Integers, solid: Integers) -> None:
        for value, count, inside in zip(values.tolist(), pixels.tolist(), solid.tolist(), strict=True):
            self.pixels[value] += count
            if inside:
                self.solid[value] += inside

    def edge_values(self) -> list[int]:
        """Values that hardly ever fill an area."""
        return [value for value, count in self.pixels.items() if self.solid[value] < 0.2 * count]


@dataclass
class Survey:
    numbers: Tally = field(default_factory=Tally)
    """Palette indices and grey levels."""
    colors: Tally = field(default_factory=Tally)
    levels: Tally = field(default_factory=Tally)
    stored_as: Counter[str] = field(default_factory=Counter)
    colors_by_index: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    grey_levels: set[int] = field(default_factory=set)
    value_sets: Counter[tuple[int, ...]] = field(default_factory=Counter)
    """How many files hold exactly these numbers."""
    lossy: int = 0
    repeats_colors: bool = False
    """Some palette shows two indices in one colour, so its colours cannot be the classes."""

    def add(self, mask: Mask, histogram: Histogram) -> None:
        values, pixels, solid = histogram
        self.stored_as[mask.stored_as] += 1
        self.lossy += mask.lossy
        if mask.stored_as == "color" and len(values) > _MOST_VALUES_A_FILE:
            commonest = np.argsort(-pixels)[:_MOST_VALUES_A_FILE]
            values, pixels, solid = values[commonest], pixels[commonest], solid[commonest]
        colors = mask.read(values, "color")
        self.colors.add(colors, pixels, solid)
        self.levels.add(mask.levels(values), pixels, solid)
        numbers = mask.read(values, "palette")
        self.numbers.add(numbers, pixels, solid)
        if not mask.lossy:
            self.value_sets[tuple(sorted(numbers.tolist()))] += 1
        if mask.stored_as == "palette":
            self.repeats_colors |= len(set(colors.tolist())) < len(values)
            for index, color in zip(values.tolist(), colors.tolist(), strict=True):
                self.colors_by_index[index].add(color)
        elif mask.stored_as == "grey":
            self.grey_levels.update(values.tolist())

    @property
    def palette(self) -> dict[int, int] | None:
        """Colour by index, if the palette files agree on one."""
        if any(len(colors) > 1 for colors in self.colors_by_index.values()):
            return None
        palette = {index: min(colors) for index, colors in self.colors_by_index.items()}
        return palette or None if self.repeats_colors or len(set(palette.values())) == len(palette) else None

    @property
    def looks_like_instances(self) -> bool:
        """Files hold 1 to n with no gaps, and n varies widely: objects are counted, not classified."""
        tops: Counter[int] = Counter()
        for values, files in self.value_sets.items():
            marks = [value for value in values if value not in (0, 255)]
            if marks and marks[-1] - marks[0] >= len(marks) + (marks[-1] > 255):
                return False
            if marks and marks[0] != 1:
                return False
            tops[len(marks)] += files
        return len(tops) >= 3 and max(tops) >= 4

"""Which encoded images are kept. One that a step uses stays for that step, and then may go."""

from __future__ import annotations

from collections.abc import Iterator

from .jobs import Job


class Encoder:
    def __init__(self, size: int) -> None:
        self.size = size
        self.kept: dict[str, None] = {}  # The first is the next to be evicted.
        self.in_use: set[str] = set()

    def tick(self) -> None:
        """A step begins."""
        self.in_use.clear()

    def cut(self, job: Job, stop: int) -> int:
        """The step ends before the first image that has no room."""
        for start, image in images_in(job, stop):
            if not self.keep(image):
                return max(start, job.computed)
        return stop

    def keep(self, image: str) -> bool:
        if sum(map(len, self.in_use | {image})) > self.size:
            return False
        self.in_use.add(image)
        self.kept.pop(image, None)
        self.kept[image] = None
        while sum(map(len, self.kept)) > self.size:
            del self.kept[next(iter(self.kept))]
        return True


def images_in(job: Job, stop: int) -> Iterator[tuple[int, str]]:
    """Those of which a step up to `stop` computes any part."""
    for start, image in job.request.images:
        if start < stop and start + len(image) > job.computed:
            yield start, image

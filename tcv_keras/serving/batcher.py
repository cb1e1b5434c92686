"""Joins the texts of concurrent requests into batches, and cuts a large request up, so small ones get a turn."""

import asyncio
import collections
import concurrent.futures
from typing import NamedTuple

from tcv_keras.serving.protocol import Outputs, Rows
from tcv_keras.serving.served import Served
from tcv_keras.text.batching import batches

_MOST_TEXTS, _MOST_CHARACTERS = 64, 4000  # A batch of this size takes the default model about a tenth of a second.
_PADDED_SIGNATURE = "concepts"  # Its rows are as wide as the longest of their batch, so a request stays one batch.


class _Job(NamedTuple):
    served: Served
    signature: str
    rows: Rows
    outputs: asyncio.Future[Outputs]

    def goes_with(self, other: "_Job") -> bool:
        return self.served is other.served and self.signature == other.signature != _PADDED_SIGNATURE


class Batcher:
    """Nothing waits for a batch to fill. A batch is whatever arrived while the one before it was running."""

    def __init__(self) -> None:
        self._waiting: collections.deque[_Job] = collections.deque()
        self._thread = concurrent.futures.ThreadPoolExecutor(1)
        self._working: asyncio.Task[None] | None = None

    async def outputs(self, served: Served, signature: str, rows: Rows) -> Outputs:
        joined: Outputs = {}
        for part in [rows] if signature == _PADDED_SIGNATURE else batches(rows, _MOST_TEXTS, _MOST_CHARACTERS):
            job = _Job(served, signature, part, asyncio.get_running_loop().create_future())
            self._waiting.append(job)
            if self._working is None or self._working.done():
                self._working = asyncio.create_task(self._work())
            for name, values in (await job.outputs).items():
                joined.setdefault(name, []).extend(values)
        return joined

    async def _work(self) -> None:
        while self._waiting:
            jobs = [self._waiting.popleft()]
            while self._waiting and self._waiting[0].goes_with(jobs[0]) and _has_room(jobs):
                jobs.append(self._waiting.popleft())
            await self._run([job for job in jobs if not job.outputs.done()])  # A client may have gone away.

    async def _run(self, jobs: list[_Job]) -> None:
        if not jobs:
            return
        first, rows = jobs[0], [row for job in jobs for row in job.rows]
        try:
            found = await asyncio.wrap_future(self._thread.submit(first.served.outputs, first.signature, rows))
        except Exception as error:  # Whatever went wrong must fail only the request that caused it.
            if len(jobs) > 1:
                for job in jobs:
                    await self._run([job])
            elif not first.outputs.done():
                first.outputs.set_exception(error)
            return
        end = 0
        for job in jobs:
            start, end = end, end + len(job.rows)
            if not job.outputs.done():
                job.outputs.set_result({name: values[start:end] for name, values in found.items()})


def _has_room(jobs: list[_Job]) -> bool:
    rows = [row for job in jobs for row in job.rows]
    return len(rows) < _MOST_TEXTS and sum(len(text) for row in rows for text in row) < _MOST_CHARACTERS

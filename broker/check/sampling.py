"""A fair sample of many files or of a long stretch of the topic, without reading the rest."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from random import Random

from broker.records.wire import decode
from broker.spectra.readers.options import ReadOptions
from broker.spectra.readers.walk import Chunk, find_files, split
from broker.spectra.spectrum import Spectrum
from broker.stream.kafka.bookmark import Bookmark
from broker.stream.kafka.history import TopicRange
from broker.support.errors import Rejection

RUNS = 20  # of consecutive messages, evenly spread over the range


def sample_files(paths: list[Path], reading: ReadOptions, most: int, seed: int) -> Iterator[Spectrum | Rejection]:
    rng, files = Random(seed), list(find_files(paths, [reading.catalog]))
    chunks = split(rng.sample(files, min(most, len(files))), reading)
    rng.shuffle(chunks)
    return islice((item for _, item in chain.from_iterable(map(Chunk.read, chunks))), most)


def sample_topic(stretch: TopicRange, most: int) -> Iterator[Spectrum | Rejection]:
    with closing(Bookmark(stretch.connection, stretch.connection.topic("spectra"), None)) as bookmark:
        first, last = bookmark.at(stretch.since or "beginning"), bookmark.at(stretch.until or "now")
        lengths = {partition: max(last[partition] - offset, 0) for partition, offset in first.items()}
        share = most / max(sum(lengths.values()), most)
        runs = RUNS if share < 1 else 1
        for run in range(runs):
            start, end = (
                {p: first[p] + round(length * (run + part) / runs) for p, length in lengths.items()}
                for part in (0, share)
            )
            for message in bookmark.scan(start, end):
                try:
                    yield decode(message.value())
                except Rejection as rejection:
                    yield rejection


def named(wanted: set[str], inputs: Chunk | Iterable[tuple[str, Spectrum | Rejection]]) -> list[Spectrum]:
    """The spectra that have these identifiers."""
    pairs = inputs.read() if isinstance(inputs, Chunk) else inputs
    return [item for _, item in pairs if isinstance(item, Spectrum) and item.spectrum_id in wanted]

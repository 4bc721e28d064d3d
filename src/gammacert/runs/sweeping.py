"""The steps that a sweep adds to a run: stages that retire settings, and saving lost inputs."""

import heapq
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gammacert.data.inputs import Dataset, Input
from gammacert.engine.jobs import random_stream
from gammacert.methods.sweep import REST, UNCHANGED, Grid, Loss, Sweep
from gammacert.runs.manifest import Manifest
from gammacert.runs.plan import Plan
from gammacert.runs.recording import counterexample_of
from gammacert.runs.records import Record
from gammacert.runs.scores import Sample, score_table
from gammacert.runs.store import Store
from gammacert.theory.distributions import Floats
from gammacert.theory.means import early_stages

_INPUTS_OF_A_CURVE, _SAVED = 1000, 6


def assign_stages(dataset: Dataset, seed: int) -> tuple[list[int], dict[str, int]]:
    """Shuffle the units. Return the early stages' sizes, and each input's stage by its id."""
    units = {one.id: dataset.groups.get(one.id, one.id) for one in dataset.inputs()}
    names = list(dict.fromkeys(units.values()))
    sizes, places = early_stages(len(names)), random_stream(seed, "stages").permutation(len(names))
    stages = dict(zip(names, np.searchsorted(sizes, places, "right").tolist(), strict=True))
    return sizes, {name: stages[unit] for name, unit in units.items()}


def staged(sweep: Sweep, manifest: Manifest, records: list[Record]) -> Iterator[Sweep]:
    """Yield the method for each stage. The caller adds its records before it asks for the next."""
    grid, retired = sweep.grid, set[int]()
    for stage in range(len(manifest.stages)):
        yield replace(sweep, retired=frozenset(retired))
        so_far = [record for record in records if (record.stage or 0) <= stage]
        table = score_table(so_far, grid.columns.stop)
        # The stages are a random sample even of the inputs that a limit took.
        sample = Sample(manifest, so_far, bounded=not manifest.data.likely_group)
        # A resumed run may hold records that lack a setting, which then stays retired.
        retired |= {one for one in grid.columns if np.isnan(table[:, one]).any()}
        on_curves = {one for curve in grid.curves for one in curve}
        kept = on_curves if len(so_far) < _INPUTS_OF_A_CURVE else {REST}
        live = [one for one in grid.columns if one not in retired]
        retired |= sample.retirable(table, live, stage) - kept
    yield replace(sweep, retired=frozenset(retired))


def worst_column(grid: Grid, table: Floats, sample: Sample) -> int:
    """Return the fixed setting with the least estimate and, among equals, the last corner."""
    estimates = {
        one: sample.figure(table[:, one], stage=sample.last_stage(table[:, one])).estimate or 0
        for one in reversed(grid.columns)
    }
    return min(estimates, key=estimates.__getitem__)


def with_lost_inputs(
    plan: Plan,
    manifest: Manifest,
    records: list[Record],
    inputs: Iterator[Input],
    store: Store | None,
) -> list[Record]:
    """Give a few of the inputs that lose the most at the worst setting their counterexamples."""
    sweep = plan.method
    assert isinstance(sweep, Sweep)
    table = score_table(records, sweep.grid.columns.stop)
    column = worst_column(sweep.grid, table, Sample(manifest, records, bounded=False))
    drops = table[:, UNCHANGED] - table[:, column]
    rows = heapq.nlargest(_SAVED, np.flatnonzero(drops > 0).tolist(), key=drops.__getitem__)
    wanted = {records[row].id: row for row in rows}
    records = [replace(one, counterexample=None) if one.counterexample else one for one in records]
    chosen = (one for one in inputs if one.id in wanted) if wanted else ()
    again = Loss(sweep.grid, sweep.rounding, column=column)
    for one, finished in plan.evaluator.run(
        again, chosen, plan.settings.seed, keeps_files=store is not None
    ):
        found = counterexample_of(one.id, finished, plan, store)
        records[wanted[one.id]] = replace(records[wanted[one.id]], counterexample=found)
    return records

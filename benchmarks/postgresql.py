"""The parts that lean most on the store, again, with PostgreSQL as the store."""

from benchmarks import blackboard, listing, scale
from benchmarks.report import Report
from benchmarks.rig import Rig
from tests.support.postgres import Postgres


async def run(rig: Rig) -> Report:
    blocks = {}
    with Postgres(fsync=True) as postgres:
        for part in (scale, listing, blackboard):
            report = await part.run(Rig(rig.quick, postgres.new_database))
            blocks |= {f"postgresql-{name}": block for name, block in report.blocks.items()}
    return Report(blocks)

import signal

import pytest

from tests.support.kills import soak, start_run

# Each step from listing the landing folder to the end of the run.
STEPS = [
    ("pipetree_assets.sources.files.storage_stream.StorageStreamReader.survey", 1),
    ("pipetree_assets.sources.files.storage_stream.StorageStreamReader.read", 1),
    ("pipetree_assets.merge.decide_write", 1),
    ("pipetree_assets.engine.base.Engine.write_parquet", 1),
    ("pipetree_assets.table.writing.file_writer.written_files", 1),
    ("os.fsync", 3),
    ("pipetree_assets.storage.local.LocalLocation.create", 1),
    ("os.link", 2),
    ("pipetree_assets.table.transaction.Transaction.commit", 1),
    ("pipetree_assets.pipeline.attempt._clear_staging", 1),
]


def test_landing_files_are_read_exactly_once_wherever_a_run_is_killed(project):
    project.pipeline("""
        systems: {landing: {type: storage_stream, path: landing, format: csv}}
        lake: {tables: {click: {source: {system: landing, object: click}, strategy: append}}}
    """)
    for number, (step, call) in enumerate(STEPS):
        project.write(f"landing/{number}.csv", f"n\n{number}\n")
        run = start_run(project, step, call)
        run.join(120)
        assert run.exitcode == -signal.SIGKILL, step
        project.build()
        assert project.rows("lake.click", "n") == [(n,) for n in range(number + 1)], step


@pytest.mark.parametrize("seed", [1])
@pytest.mark.thorough
def test_random_kills_end_as_undisturbed_runs_do(tmp_path, seed):
    shaken, calm = soak(tmp_path, kills=12, seed=seed)
    assert shaken == calm

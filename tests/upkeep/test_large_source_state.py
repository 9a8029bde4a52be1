"""A landing folder's list of files is stored in layers, so that a commit writes only what is new."""

import json
import random
from dataclasses import replace

from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.state.model import State
from pipetree_assets.table.state.source_files import SourceFiles

PIPELINE = """
systems: {shop: {type: storage_stream, format: csv, path: landing}}
lake: {tables: {orders: {source: {system: shop, object: orders}, strategy: append}}}
"""


def land(project, numbers):
    project.pipeline(PIPELINE)
    for number in numbers:
        project.write(f"landing/{number}.csv", f"n\n{number}\n")


def state_files(project, pattern="*.json"):
    return set((project.warehouse / "_meta/state").rglob(pattern))


def run_with(project, numbers):
    """The run's id and the bytes of state that it wrote."""
    land(project, numbers)
    before = state_files(project)
    digest = project.run()
    assert digest.results["lake.orders"].rows_inserted == len(numbers)
    return digest.execution_id, sum(file.stat().st_size for file in state_files(project) - before)


def test_state_follows_the_new_files_through_rollback_and_maintain(project):
    assert run_with(project, range(400))[1] > 10_000
    assert run_with(project, [400])[1] < 1000
    run, _ = run_with(project, range(401, 700))
    assert project.invoke("maintain").exit_code == 0
    assert project.invoke("rollback", run, "--yes").exit_code == 0
    assert project.invoke("maintain", "--retain-days", 0).exit_code == 0
    assert len(state_files(project)) == 2
    assert project.build()["lake.orders"].rows_inserted == 299
    assert project.rows("lake.orders", "n") == [(number,) for number in range(700)]


def test_a_long_list_of_format_1_carries_on_and_a_lost_layer_reads_nothing_twice(project):
    run_with(project, range(150))
    [layer] = state_files(project, "source.json")
    [file] = state_files(project) - {layer}
    state = json.loads(file.read_text()) | {"format": 1, "inputs": None, "source": json.loads(layer.read_text())}
    del state["source_files"]
    file.write_text(json.dumps(state))
    layer.unlink()
    run_with(project, [150])
    assert run_with(project, [151])[1] < 1000

    [layer] = state_files(project, "source.json")
    layer.unlink()
    assert f"{layer}, is missing" in project.run().results["lake.orders"].error_message
    project.build(init=True)
    run_with(project, [152])
    assert len(project.rows("lake.orders")) == 153


def test_any_series_of_memories_comes_back_whole_from_few_layers(tmp_path):
    chance, folder = random.Random(12), LocalLocation(tmp_path)
    stored, history = SourceFiles(folder, {}), [{"files": {}}]
    for step in range(300):
        files = {str(chance.randrange(5000)): step for _ in range(chance.choice([0, 1, 30, 200]))}
        memory = {"files": history[-1]["files"] | files, "folder": step, "other": {"step": step}}
        history.append(chance.choice(history) if chance.random() < 0.03 else memory)
        state = stored.pack(State(source=history[-1]), f"v{step}")
        stored = SourceFiles(folder, {path: json.loads((folder / path).read_bytes()) for path in state.source_files})
        assert replace(stored.unpack(state), source_files=[]) == State(source=history[-1])
        assert len(state.source_files) <= 7

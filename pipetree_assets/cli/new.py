"""`pipetree new`."""

import shlex
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import click

from pipetree_assets.errors import PipetreeError

_TEMPLATE = Path(__file__).parent / "template"
# Under their real names, these would take effect in our own package.
_RENAMED = {"gitignore": ".gitignore", "definitions.py.txt": "definitions.py"}
_SHOWN_FILES = 10


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--from-dbt",
    "dbt_project",
    metavar="PROJECT",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Convert this dbt project, after `dbt compile` or `dbt docs generate`.",
)
def new(folder: Path, dbt_project: Path | None) -> None:
    """Write a small project that runs as it is, or convert one from dbt."""
    if dbt_project:
        from pipetree_assets.commands.converting.conversion import convert
        from pipetree_assets.commands.converting.report import REPORT_FILE

        draft = convert(dbt_project, folder)
        _write(folder, {name: _TEMPLATE / file for file, name in _RENAMED.items()} | draft.files)
        click.echo("".join(f"  {line}\n" for line in draft.report.summary()))
        click.echo(f"Wrote a project to {folder}. Read {folder / REPORT_FILE} first. Then, to build its tables:\n")
    else:
        files = [path for path in sorted(_TEMPLATE.rglob("*")) if path.is_file()]
        renamed = {file: file.with_name(_RENAMED.get(file.name, file.name)) for file in files}
        _write(folder, {str(name.relative_to(_TEMPLATE)): file for file, name in renamed.items()})
        click.echo(f"Wrote a project to {folder}. To build its tables:\n")
    click.echo(f"  cd {shlex.quote(str(folder))}\n  pipetree run")


def _write(folder: Path, files: Mapping[str, str | Path]) -> None:
    """Writes all of the texts and copies, or none. No file that exists is touched."""
    targets = {folder / name: content for name, content in files.items()}
    folders = sorted({parent for target in targets for parent in target.parents})
    taken = [target for target in targets if target.exists() or target.is_symlink()]
    taken += [parent for parent in folders if parent.is_file()]
    if taken:
        listed = ", ".join(map(str, taken[:_SHOWN_FILES])) + ", ..." * (len(taken) > _SHOWN_FILES)
        raise PipetreeError(f"Nothing was written, as it would overwrite {listed}. Choose another folder.")
    try:
        with ExitStack() as undo:
            for parent in (parent for parent in folders if not parent.is_dir()):
                parent.mkdir()
                undo.callback(parent.rmdir)
            for target, content in targets.items():
                target.touch(exist_ok=False)
                undo.callback(target.unlink)
                if isinstance(content, Path):
                    shutil.copyfile(content, target)
                else:
                    target.write_text(content, encoding="utf-8")
            undo.pop_all()
    except OSError as error:
        raise PipetreeError(f"Nothing was written, as {error.filename} failed: {error.strerror}.") from None

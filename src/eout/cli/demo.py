"""`eout demo`."""

from pathlib import Path
from typing import Annotated

from eout.cli.console import say
from eout.cli.fit import run_study
from eout.cli.options import Overwrite, option
from eout.core.shell import shell_line


def demo(
    out: Annotated[Path, option("Folder for the table and the results. Default: demo-eout.", "DIR")] = Path(
        "demo-eout"
    ),
    overwrite: Overwrite = False,
) -> None:
    """Run the main job on a real table: the Wisconsin breast cancer data that scikit-learn ships."""
    from sklearn.datasets import load_breast_cancer

    from eout.api.folder import check_folder, locked
    from eout.api.overwriting import column_names, refuse_foreign
    from eout.table.write import write_table

    cancer, path = load_breast_cancer(), out / "eout-demo-tumours.csv"
    names = [*map(str, cancer.feature_names), "diagnosis"]
    check_folder(out, [], overwrite=overwrite, target="diagnosis", title=path.name, names=names)
    if not overwrite:
        refuse_foreign(path, lambda path: column_names(path) == names)
    with locked(out):
        measurements = dict(zip(names[:-1], cancer.data.T, strict=True))
        write_table({**measurements, "diagnosis": cancer.target_names[cancer.target].astype(object)}, path)
    say(f"569 breast tumours, measured from images (Wolberg, Street and Mangasarian, 1995), are in {path}.")
    say("Running: " + shell_line(["eout", "fit", str(path), "--target", "diagnosis", "--out", str(out)]))
    run_study(str(path), out, as_json=False, target="diagnosis", overwrite=overwrite)

"""`eout cluster` and `eout unmix`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from eout.cli.console import print_result, progress, say
from eout.cli.options import (
    AsJson,
    Drop,
    Encoding,
    Header,
    Jobs,
    Missing,
    Overwrite,
    Quote,
    Separator,
    Sheet,
    Types,
    Verbatim,
    option,
)
from eout.core.files import input_stem

Seed = Annotated[int, option("Varies the random starts. Default: 0.", "N")]


def cluster(
    data: Annotated[str, Argument(metavar="DATA", help="A table, as for fit, or a folder of text files.")],
    k: Annotated[
        int | None, Option("--k", "-k", help="The number of clusters. Default: chosen.", metavar="N")
    ] = None,
    out: Annotated[
        Path | None, option("Folder for clusters.csv and the report. Default: <data>-clusters.", "DIR")
    ] = None,
    as_json: AsJson = False,
    drop: Drop = None,
    type: Types = None,
    sheet: Sheet = None,
    separator: Separator = None,
    encoding: Encoding = None,
    quote: Quote = None,
    header: Header = None,
    missing: Missing = None,
    overwrite: Overwrite = False,
    verbatim: Verbatim = False,
    lengths: Annotated[
        bool, Option("--lengths", help="Also compare documents' and sentences' lengths.")
    ] = False,
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Group the rows of a table, or a folder of texts, and describe each group."""
    out = out or Path(f"{input_stem(data)}-clusters")
    with progress() as show:
        from eout.api import clustering

        result = clustering.cluster(
            data,
            k,
            out=out,
            drop=drop or (),
            type=type,
            sheet=sheet,
            separator=separator,
            encoding=encoding,
            quote=quote,
            header=header,
            missing=missing,
            overwrite=overwrite,
            verbatim=verbatim,
            lengths=lengths,
            seed=seed,
            jobs=jobs,
            progress=show,
        )
    print_result(result, as_json)
    say(f"Saved clusters.csv, result.json and report.html in {out}")


def unmix(
    files: Annotated[
        list[str],
        Argument(
            metavar="MIX.wav...", help="One WAV file with several channels, or one for each microphone."
        ),
    ],
    out: Annotated[Path | None, option("Folder for source-1.wav, ... Default: <mix>-sources.", "DIR")] = None,
    as_json: AsJson = False,
    sources: Annotated[
        int | None, option("How many sounds were mixed. Default: one for each channel.", "N")
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
) -> None:
    """Separate sounds that were mixed without echoes or delays."""
    from eout.api import unmixing

    out = out or Path(f"{input_stem(files[0])}-sources")
    result = unmixing.unmix(files, out=out, sources=sources, seed=seed, jobs=jobs, overwrite=overwrite)
    print_result(result, as_json)
    say(f"Saved source-1.wav to source-{result.sources.shape[1]}.wav in {out}")

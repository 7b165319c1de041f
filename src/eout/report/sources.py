"""An unmixing's result as plain text."""

from eout.core.text import percent
from eout.report.layout import join_blocks, section, wrap
from eout.report.sentences import Json


def sources_text(result: Json) -> str:
    seconds = result["frames"] / result["rate"]
    sources = [
        f"{source['file']}: {percent(source['share'])} of the power, loudest in channel "
        f"{source['gains'].index(max(source['gains'])) + 1}{'; looks Gaussian' * source['gaussian']}"
        for source in result["sources"]
    ]
    return join_blocks(
        wrap([f"{result['channels']} channels, {seconds:,.1f} s at {result['rate']:,} Hz."]),
        section("Sources", sources),
        section("Notes", result["notes"]),
    )

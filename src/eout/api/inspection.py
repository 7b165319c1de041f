"""What a model file says of itself. No predictor is built, so nothing is compiled."""

import json
import os

from eout.model.file import Contents, read_file
from eout.model.inputs import Schema
from eout.model.manifest import Json, model_id
from eout.model.migrations import migrated
from eout.report.inspection import inspection_text
from eout.table.columns import Column
from eout.table.target import Target

FROM_THE_RESULT = (
    *("id", "eout", "command", "data", "rows", "seal", "settings"),
    *("chosen", "constant", "validation", "test", "population", "findings"),
)
PRINTED = ("coefficients", "points", "tree", "restrictions")  # Older files lack some.


def inspect_file(path: str | os.PathLike[str], as_json: bool) -> str:
    """Return the description as text or JSON. A file that cannot be described is reported as damaged."""

    def render(contents: Contents) -> str:
        facts = _facts(contents)
        return json.dumps(facts, indent=2, allow_nan=False) if as_json else inspection_text(facts)

    return read_file(path, render)


def _facts(contents: Contents) -> Json:
    model, result = migrated(contents.manifest, contents.arrays)["model"], contents.manifest["result"]
    schema, target = Schema.from_json(model["schema"]), Target.from_json(model["target"])
    decision, ensemble = model["decision"], model["ensemble"]
    return {
        "file": str(contents.path),
        "format_version": contents.manifest["version"],
        "saved": "{}-{:02}-{:02} {:02}:{:02}".format(*contents.saved),
        "unchanged": model_id(contents.manifest["model"], contents.arrays) == result["id"],
        "target": target.name,
        "task": target.task,
        "classes": list(target.classes) or None,
        "positive": target.classes[decision["positive"]] if target.classes else None,
        "threshold": decision and decision["threshold"],
        "boosts": decision and decision["boosts"],
        "lowest": ensemble["lowest"],
        "columns": [_column(column, schema) for column in schema.columns if not column.is_unused],
        "id_columns": model["id_columns"],
        "members": [
            {
                "weight": weight,
                "link": member["link"]["name"],
                "parts": [{key: part[key] for key in ("kind", "weight", "size")} for part in member["parts"]],
            }
            for weight, member in zip(ensemble["weights"], ensemble["members"], strict=True)
        ],
        **{key: result[key] for key in FROM_THE_RESULT},
        **{key: result.get(key) for key in PRINTED},
    }


def _column(column: Column, schema: Schema) -> Json:
    def parts(sources: tuple[tuple[str, str], ...]) -> list[str]:
        return [part for name, part in sources if name == column.name and part]

    facts = {"name": column.name, "type": column.kind, "had_gaps": column.had_gaps}
    match column.kind:
        case "number":
            return facts | {"decimal": column.numbers.decimal, "unit": column.numbers.unit}
        case "date":
            return facts | {"order": column.dates.order, "parts": parts(schema.numbers)}
        case "category":
            return facts | {"labels": list(column.levels)}
    return facts | {"words": parts(schema.words)}

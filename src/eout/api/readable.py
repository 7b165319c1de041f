"""The parts of result.json that print the model, and say what it was held to."""

from eout.core.context import Context
from eout.study.evaluation.assess import Json
from eout.study.explain.printed import printed
from eout.study.families.restricted import named_directions
from eout.study.run import Study


def readable_parts(study: Study, summary: Json, context: Context) -> Json:
    training, options, (_, choice, model) = study.checked.training, study.options, study.fitted
    ways = named_directions(training, options)
    spare = {column.name for column in model.schema.columns if column.is_unused}
    return {
        **printed(model, choice, training, bool(study.scenarios), context),
        "readability": study.readability,
        "restrictions": {
            "readable": options.prefer == "readable",
            "increasing": [name for name, way in ways.items() if way > 0],
            "decreasing": [name for name, way in ways.items() if way < 0],
            "max_columns": options.max_columns and int(options.max_columns),
            "unused": len(spare),
        },
        "columns": [
            column | {"used": False, "reason": "not chosen"} if column["name"] in spare else column
            for column in summary["columns"]
        ],
    }

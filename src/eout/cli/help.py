"""`--help`, with the options in groups and the common ones first."""

from typing import Any

from typer.core import TyperCommand

# An option that is not listed here is one of its command's main options.
GROUPS = {
    "How the rows were drawn": "group time series horizon weight exposure population",
    "What to predict": "task classes positive metric cost quantiles",
    "Which models to try": "models increasing decreasing max_columns folds",
    "The test": "test_size test_data keep_sealed by",
    "Reading the table": "use type sheet separator encoding quote header missing",
    "Files and resources": "overwrite verbatim seed jobs memory scheduler",
}
_GROUP_OF = {name: group for group, names in GROUPS.items() for name in names.split()}


class GroupedCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {
            title: [] for title in ("Arguments", "Options", *GROUPS)
        }
        for parameter in self.get_params(ctx):
            title = "Arguments" if parameter.param_type_name == "argument" else "Options"
            if record := parameter.get_help_record(ctx):
                sections[_GROUP_OF.get(str(parameter.name), title)].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

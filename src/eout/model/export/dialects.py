"""What differs between SQL engines, beyond the spelling that sqlglot knows."""

from typing import NamedTuple


class SqlDialect(NamedTuple):
    title: str
    seconds: str  # Since 1970, of the date x by its own clock.
    extract: str = "EXTRACT({} FROM CAST(x AS DATE))"
    fields: tuple[str, str, str] = ("MONTH", "DAY", "DOY")
    most_bytes: int = 10**6
    most_columns: int = 1600
    # Otherwise the planner pastes each step into the next, and works out a column again for each use.
    materializes: bool = False
    heeds_case: bool = False  # Of quoted names.


DIALECTS = {
    "duckdb": SqlDialect("DuckDB", "EPOCH(CAST(x AS TIMESTAMP))", most_bytes=64 * 10**6, materializes=True),
    "postgres": SqlDialect(
        "PostgreSQL",
        "EXTRACT(EPOCH FROM CAST(x AS TIMESTAMP))",
        most_bytes=64 * 10**6,
        materializes=True,
        heeds_case=True,
    ),
    "sqlite": SqlDialect(
        "SQLite",
        # Its functions would move a time with an offset to UTC, and drop a second's fraction.
        "STRFTIME('%s', SUBSTR(x, 1, 10)) + 3600 * CAST(SUBSTR(x, 12, 2) AS REAL) + 60 * CAST(SUBSTR(x, 15, 2) AS REAL)"
        " + CASE WHEN SUBSTR(x, 17, 1) = ':' THEN CAST(SUBSTR(x, 18) AS REAL) ELSE 0 END",
        "STRFTIME('%{}', SUBSTR(x, 1, 10))",
        ("m", "d", "j"),
        most_bytes=64 * 10**6,
        materializes=True,
    ),
    "bigquery": SqlDialect(
        "BigQuery",
        "UNIX_SECONDS(CAST(CAST(x AS DATETIME) AS TIMESTAMP))",
        fields=("MONTH", "DAY", "DAYOFYEAR"),
    ),
    "snowflake": SqlDialect(
        "Snowflake", "DATE_PART(EPOCH_SECOND, CAST(x AS TIMESTAMP_NTZ))", heeds_case=True
    ),
    "spark": SqlDialect(
        "Spark", "TIMESTAMPDIFF(SECOND, CAST('1970-01-01' AS TIMESTAMP_NTZ), CAST(x AS TIMESTAMP_NTZ))"
    ),
}
